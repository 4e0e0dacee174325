#include "array_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include <unistd.h>

#include "context.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

void check_unpacked_size(uint64_t size) {
  require(size <= limits::kTensorBytes, "it unpacks to ", human_bytes(size), ", over the limit of ",
          limits::kTensorBytes >> 30, " GiB. Split it, or save it without compression");
}

std::unique_ptr<MappedFile> unpack_to_disk(const ZipEntry& entry) {
  check_unpacked_size(entry.size);
  std::error_code ignored;
  const std::string folder = std::filesystem::temp_directory_path(ignored);
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    fail("cannot unpack it in ", quote(folder), ": ", std::strerror(errno),
         ". Set TMPDIR to a folder with ", human_bytes(entry.size), " free");
  };
  std::string path = folder + "/onnxquant-XXXXXX";
  const int descriptor = mkstemp(path.data());
  check(descriptor >= 0);
  // Without a name, the file goes with the process however that ends.
  unlink(path.c_str());
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(descriptor, "w"), std::fclose);
  check(file != nullptr);
  extract(entry, entry.size, [&](std::string_view piece) {
    check(std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size());
  });
  check(std::fflush(file.get()) == 0);
  return std::make_unique<MappedFile>(cat("/dev/fd/", descriptor));
}

StoredArrays list_npz(const MappedFile& file) {
  constexpr std::string_view kSuffix = ".npy";
  StoredArrays arrays;
  for (ZipEntry& entry : list_zip(file.bytes())) {
    if (!entry.name.ends_with(kSuffix) || entry.name.starts_with("__MACOSX/")) continue;
    entry.name.resize(entry.name.size() - kSuffix.size());
    with_context(cat("array ", quote(entry.name)),
                 [&] { arrays.push_back(std::make_unique<StoredArray>(entry, true, file)); });
  }
  return arrays;
}

}  // namespace

StoredArray::StoredArray(ZipEntry entry, bool has_crc, const MappedFile& file)
    : entry_(std::move(entry)), file_(file), awaits_crc_(has_crc) {
  std::string start;
  extract(entry_, kLongestNpyHeader, [&](std::string_view piece) { start += piece; });
  header_ = parse_npy_header(start);
}

void StoredArray::check_crc_once() const {
  const std::lock_guard lock(mutex_);
  if (!awaits_crc_) return;
  check_crc(entry_, [&](std::string_view piece) {
    // A large stack must not come into memory whole.
    if (piece.size() < entry_.size) file_.evict(piece);
  });
  awaits_crc_ = false;
}

Tensor StoredArray::read() const {
  header_.check_file_size(entry_.size);
  check_unpacked_size(entry_.size);
  if (!entry_.is_deflated) {
    check_crc_once();
    return parse_npy(entry_.stored);
  }
  std::string bytes;
  bytes.reserve(entry_.size);
  extract(entry_, entry_.size, [&](std::string_view piece) { bytes += piece; });
  return parse_npy(bytes);
}

Tensor StoredArray::read_rows(int64_t first, int64_t count) const {
  header_.check_file_size(entry_.size);
  const MappedFile* file = &file_;
  std::string_view bytes = entry_.stored;
  if (entry_.is_deflated) {
    const std::lock_guard lock(mutex_);
    if (!unpacked_) unpacked_ = unpack_to_disk(entry_);
    file = unpacked_.get();
    bytes = file->bytes();
  } else {
    check_crc_once();
  }
  Tensor rows = read_npy_rows(header_, bytes, first, count);
  // Memory must not grow with the number of samples read.
  file->evict(bytes);
  return rows;
}

ArrayFile::ArrayFile(const std::string& path) : file_(path) {
  const std::string_view bytes = file_.bytes();
  require(!bytes.empty(), "the file is empty");
  if (bytes.starts_with("PK")) {
    arrays_ = list_npz(file_);
  } else {
    const ZipEntry whole{.stored = bytes, .size = bytes.size()};
    arrays_.push_back(std::make_unique<StoredArray>(whole, false, file_));
  }
}

}  // namespace onnxquant
