#include <algorithm>
#include <limits>
#include <type_traits>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

template <class To, class From>
To convert(From value) {
  if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // ONNX leaves out-of-range values open, and C++ must not see them. This is what x86 gives.
    constexpr From kLimit = 0x1p63;
    if (value > -kLimit && value < kLimit) return static_cast<To>(static_cast<int64_t>(value));
    if (std::is_same_v<To, uint64_t> && value > 0 && value < 2 * kLimit) {
      return static_cast<To>(value);
    }
    return std::numeric_limits<To>::min();
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

template <class Body>
void dispatch_whole_bytes(DataType type, const Body& body) {
  dispatch<float, double, Float16, Bfloat16, bool, int8_t, int16_t, int32_t, int64_t, uint8_t,
           uint16_t, uint32_t, uint64_t>(type, body);
}

bool is_packed_integer(DataType type) {
  return type == DataType::kInt4 || type == DataType::kUint4 || type == DataType::kInt2 ||
         type == DataType::kUint2;
}

Tensor unpack(const Tensor& packed) {
  const int bits = bit_width(packed.type());
  const bool is_signed = packed.type() == DataType::kInt4 || packed.type() == DataType::kInt2;
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  Tensor result = Tensor::uninitialized(DataType::kInt8, packed.shape());
  for (int64_t i = 0; i < packed.size(); ++i) {
    const auto byte = static_cast<uint8_t>(packed.bytes()[i * bits / 8]);
    const int field = (byte >> (i * bits % 8)) & ((1 << bits) - 1);
    result.mutable_data<int8_t>()[i] = static_cast<int8_t>((field ^ sign) - sign);
  }
  return result;
}

Tensor pack(const Tensor& bytes, DataType type) {
  const int bits = bit_width(type);
  Tensor result = Tensor::zeros(type, bytes.shape());
  for (int64_t i = 0; i < bytes.size(); ++i) {
    const int field = bytes.data<uint8_t>()[i] & ((1 << bits) - 1);
    result.mutable_bytes()[i * bits / 8] |= static_cast<char>(field << (i * bits % 8));
  }
  return result;
}

}  // namespace

Tensor Tensor::cast(DataType type) const {
  if (type == type_) return *this;
  if (is_packed_integer(type_)) return unpack(*this).cast(type);
  if (is_packed_integer(type)) return pack(cast(DataType::kUint8), type);
  Tensor result = uninitialized(type, shape_);
  dispatch_whole_bytes(type_, [&]<class From>() {
    dispatch_whole_bytes(type, [&]<class To>() {
      std::transform(data<From>(), data<From>() + size_, result.mutable_data<To>(),
                     [](From value) { return convert<To>(value); });
    });
  });
  return result;
}

}  // namespace onnxquant
