#include "array_file.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "context.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/temporary_file.h"
#include "zip_reader.h"

namespace onnxquant {
namespace {

void check_unpacked_size(uint64_t size) {
  require(size <= limits::kTensorBytes, "it unpacks to ", human_bytes(size), ", over the limit of ",
          limits::kTensorBytes >> 30, " GiB. Split it, or save it without compression");
}

class MappedArray : public StoredArray {
 public:
  explicit MappedArray(std::unique_ptr<MappedFile> file)
      : StoredArray("", parse_npy_header(file->bytes()), file->bytes().size()),
        file_(std::move(file)) {}

  Tensor read() const override { return parse_npy(file_->bytes()); }

  Tensor read_rows(int64_t first, int64_t count) const override {
    Tensor rows = read_npy_rows(header(), file_->bytes(), first, count);
    // Memory must not grow with the number of samples read. In Fortran order, though, each row
    // lies all over the file, and the next would only bring the same pages back.
    if (!header().fortran_order) evict_if_mapped(file_->bytes());
    return rows;
  }

 private:
  std::unique_ptr<MappedFile> file_;
};

NpyHeader read_header(const ZipReader& archive, const ZipMember& member) {
  std::string start(std::min<uint64_t>(member.size, kLongestNpyHeader), '\0');
  ZipStream(archive, member).read(start);
  return parse_npy_header(start);
}

class ZippedArray : public StoredArray {
 public:
  ZippedArray(std::string name, std::shared_ptr<const ZipReader> archive, const ZipMember& member)
      : StoredArray(std::move(name), read_header(*archive, member), member.size),
        archive_(std::move(archive)),
        member_(member) {}

  Tensor read() const override {
    header().check_file_size(size());
    check_unpacked_size(size());
    ZipStream stream(*archive_, member_);
    std::string head(header().data_offset, '\0');
    stream.read(head);
    Tensor tensor = read_npy_elements(header(), [&](std::span<char> to) { stream.read(to); });
    stream.finish();
    return tensor;
  }

  Tensor read_rows(int64_t first, int64_t count) const override {
    header().check_file_size(size());
    if (const StoredArray* unpacked = prepare_rows()) return unpacked->read_rows(first, count);
    NpyHeader part = header();
    const int64_t rows = std::exchange(part.shape[0], count);
    ZipStream stream(*archive_, member_);
    stream.seek(part.data_offset + (size() - part.data_offset) / rows * first);
    return read_npy_elements(part, [&](std::span<char> to) { stream.read(to); });
  }

 private:
  /// Reads it all once, for the checksum. If no row can be had by one seek, that makes a copy.
  const StoredArray* prepare_rows() const {
    const std::lock_guard lock(mutex_);
    if (is_prepared_) return unpacked_.get();
    if (member_.is_compressed || header().fortran_order) {
      unpacked_ = std::make_unique<MappedArray>(unpack_to_disk());
    } else {
      for_each_piece([](std::string_view) {});
    }
    is_prepared_ = true;
    return unpacked_.get();
  }

  void for_each_piece(FunctionRef<void(std::string_view)> consume) const {
    constexpr uint64_t kPiece = 1 << 17;
    ZipStream stream(*archive_, member_);
    std::string piece;
    for (uint64_t left = size(); left > 0; left -= piece.size()) {
      piece.resize(std::min(left, kPiece));
      stream.read(piece);
      consume(piece);
    }
    stream.finish();
  }

  std::unique_ptr<MappedFile> unpack_to_disk() const {
    if (member_.is_compressed) check_unpacked_size(size());
    return map_temporary_file("unpack it", size(), [&](PieceSink sink) { for_each_piece(sink); });
  }

  std::shared_ptr<const ZipReader> archive_;
  ZipMember member_;
  mutable std::mutex mutex_;
  mutable bool is_prepared_ = false;
  mutable std::unique_ptr<MappedArray> unpacked_;
};

StoredArrays list_npz(const std::string& path) {
  constexpr std::string_view kSuffix = ".npy";
  const auto archive = std::make_shared<const ZipReader>(path);
  StoredArrays arrays;
  for (const ZipMember& member : archive->members()) {
    if (!member.name.ends_with(kSuffix) || member.name.starts_with("__MACOSX/")) continue;
    const std::string name = member.name.substr(0, member.name.size() - kSuffix.size());
    with_context(cat("array ", quote(name)),
                 [&] { arrays.push_back(std::make_unique<ZippedArray>(name, archive, member)); });
  }
  return arrays;
}

}  // namespace

ArrayFile::ArrayFile(const std::string& path) {
  auto file = std::make_unique<MappedFile>(path);
  require(!file->bytes().empty(), "the file is empty");
  if (file->bytes().starts_with("PK")) {
    arrays_ = list_npz(path);
  } else {
    arrays_.push_back(std::make_unique<MappedArray>(std::move(file)));
  }
}

}  // namespace onnxquant
