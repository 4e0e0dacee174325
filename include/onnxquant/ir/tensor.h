// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/ir/data_type.h"

namespace onnxquant {

using Shape = std::vector<int64_t>;

/// The product of the dims. Throws on a negative dim and on overflow.
int64_t element_count(std::span<const int64_t> dims);
/// Types below 8 bits are packed. Throws past limits::kTensorBytes.
int64_t byte_count(DataType type, int64_t elements);

/// A dense row-major array. Copies share their bytes, so write only to a tensor that you made or
/// for which is_exclusive() holds.
class Tensor {
 public:
  /// No tensor: its type is undefined.
  Tensor() = default;

  static Tensor uninitialized(DataType type, Shape shape);
  static Tensor zeros(DataType type, Shape shape);
  /// Throws if the bytes disagree with the shape.
  static Tensor copy_of(DataType type, Shape shape, std::string_view bytes);
  /// Read-only bytes, such as a mapped file's, that `owner` keeps alive. Copies misaligned ones.
  static Tensor view_of(DataType type, Shape shape, std::string_view bytes,
                        std::shared_ptr<const void> owner);
  static Tensor of_strings(Shape shape, std::vector<std::string> strings);

  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return copy_of(kDataTypeOf<T>, std::move(shape),
                   {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }
  template <class T>
  static Tensor vector(const std::vector<T>& values) {
    return of<T>({static_cast<int64_t>(values.size())}, values);
  }
  template <class T>
  static Tensor scalar(T value) {
    return copy_of(kDataTypeOf<T>, {}, {reinterpret_cast<const char*>(&value), sizeof value});
  }

  bool is_defined() const { return type_ != DataType::kUndefined; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// A negative axis counts from the end. Throws if there is no such axis.
  int64_t dim(int64_t axis) const;
  int64_t size() const { return size_; }

  /// These throw UnsupportedError if T is not the element type.
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_values() {
    return {mutable_data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  const T* data() const {
    if (type_ != kDataTypeOf<T>) fail_on_unsupported_type(type_);
    return reinterpret_cast<const T*>(data_);
  }
  template <class T>
  T* mutable_data() {
    return const_cast<T*>(data<T>());
  }
  const std::vector<std::string>& strings() const;
  std::string_view bytes() const { return {data_, byte_size_}; }
  char* mutable_bytes() { return const_cast<char*>(data_); }

  /// Whether no other tensor or file shares the bytes.
  bool is_exclusive() const { return writable_ && owner_.use_count() == 1; }
  /// Shares the bytes. Throws if the sizes differ.
  Tensor reshaped(Shape shape) const;
  Tensor clone() const;

  /// Converts as ONNX's Cast does, between bool, floats of 16 bits or more and all integers.
  /// Shares the bytes if the type is already right.
  Tensor cast(DataType type) const;
  std::vector<int64_t> to_ints() const;
  std::vector<float> to_floats() const;
  /// These throw unless there is exactly one element.
  int64_t to_int() const;
  double to_double() const;

 private:
  Tensor(DataType type, Shape shape);

  DataType type_ = DataType::kUndefined;
  bool writable_ = false;
  Shape shape_;
  int64_t size_ = 0;
  const char* data_ = nullptr;
  size_t byte_size_ = 0;
  std::shared_ptr<const void> owner_;
};

/// The same type, shape and bytes.
bool identical(const Tensor& a, const Tensor& b);

/// Maps a negative axis into [0, rank). Throws if it is out of range.
int normalize_axis(int64_t axis, int64_t rank);

}  // namespace onnxquant
