#include "onnxquant/ir/tensor.h"

#include <algorithm>
#include <cstring>

#include "onnxquant/ir/buffer.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {

int64_t element_count(std::span<const int64_t> dims) {
  // Zeros are left out of the product, so that no part of an empty tensor's shape overflows.
  int64_t product = 1;
  for (const int64_t dim : dims) {
    if (dim < 0 || __builtin_mul_overflow(product, std::max<int64_t>(dim, 1), &product)) {
      fail("the shape ", Shape(dims.begin(), dims.end()),
           dim < 0 ? " has a negative dim" : " is too large");
    }
  }
  return std::ranges::count(dims, 0) ? 0 : product;
}

int64_t byte_count(DataType type, int64_t elements) {
  const int bits = bit_width(type);
  if (bits == 0) fail_on_unsupported_type(type);
  if (elements > limits::kTensorBytes * 8 / bits) {
    fail("a tensor of ", elements, ' ', type, " elements is over the limit of ",
         limits::kTensorBytes >> 30, " GiB");
  }
  return (elements * bits + 7) / 8;
}

int normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Tensor::Tensor(DataType type, Shape shape)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  require(shape_.size() <= limits::kRank, "a tensor of rank ", shape_.size(),
          " is over the limit of ", limits::kRank);
}

Tensor Tensor::uninitialized(DataType type, Shape shape) {
  Tensor tensor(type, std::move(shape));
  tensor.byte_size_ = byte_count(type, tensor.size_);
  tensor.owner_ = allocate_buffer(tensor.byte_size_);
  tensor.data_ = static_cast<const char*>(tensor.owner_.get());
  tensor.writable_ = true;
  return tensor;
}

Tensor Tensor::zeros(DataType type, Shape shape) {
  Tensor tensor = uninitialized(type, std::move(shape));
  std::memset(tensor.mutable_bytes(), 0, tensor.byte_size_);
  return tensor;
}

Tensor Tensor::copy_of(DataType type, Shape shape, std::string_view bytes) {
  return view_of(type, std::move(shape), bytes, nullptr);
}

Tensor Tensor::view_of(DataType type, Shape shape, std::string_view bytes,
                       std::shared_ptr<const void> owner) {
  Tensor tensor(type, std::move(shape));
  const int64_t needed = byte_count(type, tensor.size_);
  require(bytes.size() == static_cast<size_t>(needed), "a ", type, " tensor of shape ",
          tensor.shape_, " takes ", needed, " bytes, but there are ", bytes.size());
  const auto alignment = static_cast<uintptr_t>(std::clamp(bit_width(type) / 8, 1, 8));
  // C++ allows a bool only the bytes 0 and 1; files may hold others.
  const bool is_bool = type == DataType::kBool;
  if (!owner || is_bool || bytes.empty() || reinterpret_cast<uintptr_t>(bytes.data()) % alignment) {
    Tensor copy = uninitialized(type, tensor.shape_);
    if (is_bool) {
      std::ranges::transform(bytes, copy.mutable_bytes(), [](char byte) { return byte != 0; });
    } else {
      std::ranges::copy(bytes, copy.mutable_bytes());
    }
    return copy;
  }
  tensor.data_ = bytes.data();
  tensor.byte_size_ = bytes.size();
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::of_strings(Shape shape, std::vector<std::string> strings) {
  Tensor tensor(DataType::kString, std::move(shape));
  require(strings.size() == static_cast<size_t>(tensor.size_), "a tensor of shape ", tensor.shape_,
          " cannot hold ", strings.size(), " strings");
  tensor.owner_ = std::make_shared<const std::vector<std::string>>(std::move(strings));
  return tensor;
}

const std::vector<std::string>& Tensor::strings() const {
  if (type_ != DataType::kString) fail_on_unsupported_type(type_);
  return *static_cast<const std::vector<std::string>*>(owner_.get());
}

int64_t Tensor::dim(int64_t axis) const { return shape_[normalize_axis(axis, rank())]; }

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result(type_, std::move(shape));
  require(result.size_ == size_, "cannot reshape ", shape_, " to ", result.shape_);
  result.writable_ = writable_;
  result.data_ = data_;
  result.byte_size_ = byte_size_;
  result.owner_ = owner_;
  return result;
}

Tensor Tensor::clone() const {
  return type_ == DataType::kString ? *this : copy_of(type_, shape_, bytes());
}

std::vector<int64_t> Tensor::to_ints() const {
  const Tensor converted = cast(DataType::kInt64);
  return {converted.data<int64_t>(), converted.data<int64_t>() + size_};
}

std::vector<float> Tensor::to_floats() const {
  const Tensor converted = cast(DataType::kFloat);
  return {converted.data<float>(), converted.data<float>() + size_};
}

int64_t Tensor::to_int() const {
  require(size_ == 1, "expected one integer, but the tensor has shape ", shape_);
  return *cast(DataType::kInt64).data<int64_t>();
}

double Tensor::to_double() const {
  require(size_ == 1, "expected one number, but the tensor has shape ", shape_);
  return *cast(DataType::kDouble).data<double>();
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape()) return false;
  return a.type() == DataType::kString ? a.strings() == b.strings() : a.bytes() == b.bytes();
}

}  // namespace onnxquant
