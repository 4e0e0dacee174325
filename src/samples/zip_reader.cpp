#include "zip_reader.h"

#include <zip.h>

#include "onnxquant/support/error.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

[[noreturn]] void fail_with(zip_error_t* error) {
  switch (zip_error_code_zip(error)) {
    case ZIP_ER_CRC:
      fail("it is damaged: its checksum is wrong");
    case ZIP_ER_ZLIB:
    case ZIP_ER_COMPRESSED_DATA:
      fail("its compressed data is damaged");
    // The directory comes last, so this is also what libzip says of a file that lacks its end.
    case ZIP_ER_NOZIP:
    case ZIP_ER_OK:
      fail("the file is cut short or damaged");
    default:
      fail("the archive cannot be read: ", zip_error_strerror(error));
  }
}

zip_t* open_archive(const std::string& path) {
  int code = 0;
  if (zip_t* archive = zip_open(os::path_to_pass(path).c_str(), ZIP_RDONLY, &code)) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> closer(&error, zip_error_fini);
  fail_with(&error);
}

}  // namespace

ZipReader::ZipReader(const std::string& path) : archive_(open_archive(path), zip_discard) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  uint64_t room = os::file_size(path);
  for (int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &entry) != 0) {
      fail_with(zip_get_error(archive_.get()));
    }
    const bool is_deflated = entry.comp_method == ZIP_CM_DEFLATE;
    require((is_deflated || entry.comp_method == ZIP_CM_STORE) &&
                entry.encryption_method == ZIP_EM_NONE,
            quote(entry.name), " is encrypted, or compressed in a way that NumPy does not write");
    // Memory is set aside by these sizes, and members that overlap could unpack to any size.
    require(
        entry.comp_size <= room && (is_deflated ? entry.size / kBestDeflateRatio <= entry.comp_size
                                                : entry.size == entry.comp_size),
        quote(entry.name), " is damaged: it claims ", entry.size, " bytes in ", entry.comp_size);
    room -= entry.comp_size;
    members_.push_back({entry.name, entry.index, entry.size, is_deflated});
  }
}

ZipStream::ZipStream(const ZipReader& reader, const ZipMember& member)
    : lock_(reader.mutex_),
      file_(zip_fopen_index(reader.archive_.get(), member.index, 0), zip_fclose) {
  if (!file_) fail_with(zip_get_error(reader.archive_.get()));
}

void ZipStream::fail_to_read() const { fail_with(zip_file_get_error(file_.get())); }

void ZipStream::seek(uint64_t offset) {
  if (zip_fseek(file_.get(), static_cast<int64_t>(offset), SEEK_SET) != 0) fail_to_read();
}

void ZipStream::read(std::span<char> to) {
  while (!to.empty()) {
    const int64_t count = zip_fread(file_.get(), to.data(), to.size());
    if (count <= 0) fail_to_read();
    to = to.subspan(count);
  }
}

void ZipStream::finish() {
  char beyond = 0;
  if (zip_fread(file_.get(), &beyond, 1) != 0) fail_to_read();
}

}  // namespace onnxquant
