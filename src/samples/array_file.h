#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/samples/npy.h"
#include "onnxquant/support/mapped_file.h"
#include "zip.h"

namespace onnxquant {

/// An npy file, on its own or in an npz. Only its header is read until elements are asked for.
class StoredArray {
 public:
  /// `file` holds the entry's bytes.
  StoredArray(ZipEntry entry, bool has_crc, const MappedFile& file);

  /// Empty for an npy file.
  const std::string& name() const { return entry_.name; }
  const NpyHeader& header() const { return header_; }
  uint64_t size() const { return entry_.size; }

  Tensor read() const;
  /// Safe from several threads. A compressed array is unpacked once, to a temporary file.
  Tensor read_rows(int64_t first, int64_t count) const;

 private:
  /// Of an uncompressed array, the first time that it is called.
  void check_crc_once() const;

  ZipEntry entry_;
  const MappedFile& file_;
  NpyHeader header_;
  mutable std::mutex mutex_;
  mutable bool awaits_crc_;
  mutable std::unique_ptr<MappedFile> unpacked_;
};

using StoredArrays = std::vector<std::unique_ptr<StoredArray>>;

/// An npy or npz file, told apart by content.
class ArrayFile {
 public:
  explicit ArrayFile(const std::string& path);
  const StoredArrays& arrays() const { return arrays_; }

 private:
  MappedFile file_;
  StoredArrays arrays_;
};

}  // namespace onnxquant
