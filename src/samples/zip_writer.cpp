// Archives are written by hand because libzip seeks back in its output, and an AtomicFile only
// grows. Through a buffer, libzip takes 519 MiB of memory to write an array of 256 MiB.
#include "zip_writer.h"

#include <zlib.h>

#include <algorithm>

#include "bytes.h"

// The offsets below are those of PKWARE's APPNOTE.TXT, section 4.3.
namespace onnxquant {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr uint64_t kSeeZip64 = 0xffffffff;
constexpr uint64_t kZip64Version = 45;

uint32_t update_crc(uint32_t crc, std::string_view bytes) {
  return bytes.empty() ? crc
                       : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// The fields that a member's local header and its directory entry share.
void append_member_fields(std::string& record, uint32_t crc, size_t name_size, size_t extra_size) {
  constexpr uint64_t kUtf8Names = 1 << 11;
  constexpr uint64_t kEarliestDate = 0x21;
  for (const uint64_t field :
       {kZip64Version, kUtf8Names, uint64_t{0}, uint64_t{0}, kEarliestDate}) {
    append_number(record, field, 2);
  }
  for (const uint64_t field : {uint64_t{crc}, kSeeZip64, kSeeZip64})
    append_number(record, field, 4);
  append_number(record, name_size, 2);
  append_number(record, extra_size, 2);
}

std::string zip64_field(std::initializer_list<uint64_t> numbers) {
  std::string field;
  append_number(field, 1, 2);
  append_number(field, 8 * numbers.size(), 2);
  for (const uint64_t number : numbers) append_number(field, number, 8);
  return field;
}

}  // namespace

void ZipWriter::add(std::string_view name, std::string_view head, std::string_view body) {
  require(name.size() <= UINT16_MAX, "a name of ", name.size(), " bytes is too long for npz");
  const uint32_t crc = update_crc(update_crc(0, head), body);
  const uint64_t size = head.size() + body.size();

  const std::string located = zip64_field({size, size, file_.size()});
  directory_ += kDirectoryEntry;
  append_number(directory_, kZip64Version, 2);
  append_member_fields(directory_, crc, name.size(), located.size());
  directory_.append(10, '\0');
  append_number(directory_, kSeeZip64, 4);
  directory_ += cat(name, located);
  ++count_;

  const std::string sizes = zip64_field({size, size});
  std::string local(kLocalHeader);
  append_member_fields(local, crc, name.size(), sizes.size());
  file_.write(cat(local, name, sizes, head));
  file_.write(body);
}

void ZipWriter::finish() {
  const uint64_t start = file_.size();
  std::string end;
  // NumPy knows an empty archive only by the plain end record at its start.
  if (count_ > 0) {
    end += kEnd64;
    append_number(end, 44, 8);
    append_number(end, kZip64Version << 16 | kZip64Version, 4);
    for (const uint64_t field : {uint64_t{0}, count_, count_, uint64_t{directory_.size()}, start}) {
      append_number(end, field, 8);
    }
    end += kEnd64Locator;
    append_number(end, 0, 4);
    append_number(end, start + directory_.size(), 8);
    append_number(end, 1, 4);
  }
  end += kEnd;
  append_number(end, 0, 4);
  for (int twice = 0; twice < 2; ++twice) append_number(end, std::min<uint64_t>(count_, 0xffff), 2);
  append_number(end, directory_.size(), 4);
  append_number(end, std::min(start, kSeeZip64), 4);
  append_number(end, 0, 2);
  file_.write(directory_ + end);
}

}  // namespace onnxquant
