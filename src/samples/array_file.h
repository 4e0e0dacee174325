#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "onnxquant/samples/npy.h"

namespace onnxquant {

/// An npy file, on its own or in an npz. Only its header is read until elements are asked for.
class StoredArray {
 public:
  virtual ~StoredArray() = default;

  /// Empty for an npy file.
  const std::string& name() const { return name_; }
  const NpyHeader& header() const { return header_; }
  uint64_t size() const { return size_; }

  /// Both are safe from several threads.
  virtual Tensor read() const = 0;
  virtual Tensor read_rows(int64_t first, int64_t count) const = 0;

 protected:
  StoredArray(std::string name, NpyHeader header, uint64_t size)
      : name_(std::move(name)), header_(std::move(header)), size_(size) {}

 private:
  std::string name_;
  NpyHeader header_;
  uint64_t size_;
};

using StoredArrays = std::vector<std::unique_ptr<StoredArray>>;

/// An npy or npz file, told apart by content.
class ArrayFile {
 public:
  explicit ArrayFile(const std::string& path);
  const StoredArrays& arrays() const { return arrays_; }

 private:
  StoredArrays arrays_;
};

}  // namespace onnxquant
