#include "zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>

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
constexpr uint64_t kBestDeflateRatio = 1032;
constexpr size_t kPiece = 1 << 16;

uint32_t update_crc(uint32_t crc, std::string_view bytes) {
  return bytes.empty() ? crc
                       : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string_view find_directory(std::string_view archive) {
  const size_t tail = archive.size() - std::min(archive.size(), kPiece + 22);
  const size_t found = archive.substr(tail).rfind(kEnd);
  require(found != archive.npos, archive.starts_with(kLocalHeader)
                                     ? "the file is cut short or damaged"
                                     : "it is not an npz file");
  const size_t end = tail + found;
  if (end < 20 || slice(archive, end - 20, 4) != kEnd64Locator) {
    return slice(archive, read_number(archive, end + 16, 4), read_number(archive, end + 12, 4));
  }
  const std::string_view end64 = slice(archive, read_number(archive, end - 12, 8), 56);
  return slice(archive, read_number(end64, 48, 8), read_number(end64, 40, 8));
}

std::string_view find_zip64_field(std::string_view extra) {
  while (extra.size() >= 4) {
    const std::string_view field = slice(extra, 4, read_number(extra, 2, 2));
    if (read_number(extra, 0, 2) == 1) return field;
    extra.remove_prefix(4 + field.size());
  }
  return {};
}

/// Takes one entry off the front of the directory.
ZipEntry next_entry(std::string_view archive, std::string_view& directory) {
  require(directory.starts_with(kDirectoryEntry), "the file is cut short or damaged");
  ZipEntry entry;
  entry.name = slice(directory, 46, read_number(directory, 28, 2));
  entry.crc = read_number(directory, 16, 4);
  const uint64_t method = read_number(directory, 10, 2);
  entry.is_deflated = method == Z_DEFLATED;
  require((method == 0 || entry.is_deflated) && read_number(directory, 8, 2) % 2 == 0,
          quote(entry.name), " is encrypted, or compressed in a way that NumPy does not write");

  const std::string_view extra =
      slice(directory, 46 + entry.name.size(), read_number(directory, 30, 2));
  uint64_t wide_fields = 0;
  const auto wide_number = [&](size_t offset) {
    const uint64_t number = read_number(directory, offset, 4);
    return number == kSeeZip64 ? read_number(find_zip64_field(extra), 8 * wide_fields++, 8)
                               : number;
  };
  entry.size = wide_number(24);
  const uint64_t stored_size = wide_number(20);
  const uint64_t start = wide_number(42);
  const std::string_view local = slice(archive, start, 30);
  const uint64_t data = start + 30 + read_number(local, 26, 2) + read_number(local, 28, 2);
  entry.stored = slice(archive, data, stored_size);
  require(
      entry.is_deflated ? entry.size / kBestDeflateRatio <= stored_size : entry.size == stored_size,
      quote(entry.name), " is damaged: it claims ", entry.size, " bytes in ", stored_size);

  const uint64_t length = 46 + entry.name.size() + extra.size() + read_number(directory, 32, 2);
  directory.remove_prefix(slice(directory, 0, length).size());
  return entry;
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

std::vector<ZipEntry> list_zip(std::string_view archive) {
  std::vector<ZipEntry> entries;
  uint64_t stored = 0;
  for (std::string_view directory = find_directory(archive); !directory.empty();) {
    entries.push_back(next_entry(archive, directory));
    // Members that overlap could unpack to any size.
    stored += entries.back().stored.size();
    require(stored <= archive.size(), "the file is damaged: its members overlap");
  }
  return entries;
}

void check_crc(const ZipEntry& entry, FunctionRef<void(std::string_view)> done) {
  constexpr size_t kCheckedAtOnce = size_t{16} << 20;
  uint32_t crc = 0;
  for (size_t at = 0; at < entry.stored.size(); at += kCheckedAtOnce) {
    const std::string_view piece = entry.stored.substr(at, kCheckedAtOnce);
    crc = update_crc(crc, piece);
    done(piece);
  }
  require(crc == entry.crc, "it is damaged: its checksum is wrong");
}

void extract(const ZipEntry& entry, uint64_t most, FunctionRef<void(std::string_view)> consume) {
  if (!entry.is_deflated) return consume(entry.stored.substr(0, most));
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string piece(std::min<uint64_t>(most, kPiece), '\0');
  std::string_view input = entry.stored;
  uint32_t crc = 0;
  for (uint64_t left = std::min(most, entry.size); left > 0;) {
    const size_t offered = std::min(input.size(), kPiece);
    const size_t room = std::min<uint64_t>(left, piece.size());
    stream.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = room;
    const int status = inflate(&stream, Z_NO_FLUSH);
    const std::string_view made(piece.data(), room - stream.avail_out);
    input.remove_prefix(offered - stream.avail_in);
    left -= made.size();
    require(status == Z_OK || (status == Z_STREAM_END && left == 0),
            "its compressed data is damaged");
    crc = update_crc(crc, made);
    consume(made);
  }
  require(most < entry.size || crc == entry.crc, "it is damaged: its checksum is wrong");
}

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
