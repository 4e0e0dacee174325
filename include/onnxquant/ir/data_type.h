// Internal header: not installed, and free to change.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace onnxquant {

/// Numbered as in onnx.proto. Any other number is carried through unread.
enum class DataType : int32_t {
  kUndefined = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
};

/// 0 for strings and for types that we do not know.
int bit_width(DataType type);
/// NumPy's spelling: "float32".
std::string_view type_name(DataType type);
void append_text(std::string& text, DataType type);

/// float16 or bfloat16.
bool is_half(DataType type);
/// float32, float64, float16 or bfloat16.
bool is_floating(DataType type);
/// Signed or unsigned, of 8 to 64 bits.
bool is_integer(DataType type);

struct Float16 {
  static constexpr float kGreatest = 65504;

  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
  uint16_t bits;
};

struct Bfloat16 {
  Bfloat16() = default;
  explicit Bfloat16(float value);
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

template <class T>
inline constexpr DataType kDataTypeOf = DataType::kUndefined;
// clang-format off
template <> inline constexpr DataType kDataTypeOf<float> = DataType::kFloat;
template <> inline constexpr DataType kDataTypeOf<double> = DataType::kDouble;
template <> inline constexpr DataType kDataTypeOf<Float16> = DataType::kFloat16;
template <> inline constexpr DataType kDataTypeOf<Bfloat16> = DataType::kBfloat16;
template <> inline constexpr DataType kDataTypeOf<bool> = DataType::kBool;
template <> inline constexpr DataType kDataTypeOf<int8_t> = DataType::kInt8;
template <> inline constexpr DataType kDataTypeOf<int16_t> = DataType::kInt16;
template <> inline constexpr DataType kDataTypeOf<int32_t> = DataType::kInt32;
template <> inline constexpr DataType kDataTypeOf<int64_t> = DataType::kInt64;
template <> inline constexpr DataType kDataTypeOf<uint8_t> = DataType::kUint8;
template <> inline constexpr DataType kDataTypeOf<uint16_t> = DataType::kUint16;
template <> inline constexpr DataType kDataTypeOf<uint32_t> = DataType::kUint32;
template <> inline constexpr DataType kDataTypeOf<uint64_t> = DataType::kUint64;
// clang-format on

[[noreturn]] void fail_on_unsupported_type(DataType type);

/// Calls body.template operator()<T>() for the one of Types that `type` stands for, and throws
/// UnsupportedError if there is none.
template <class... Types, class Body>
void dispatch(DataType type, const Body& body) {
  if (!((type == kDataTypeOf<Types> && (body.template operator()<Types>(), true)) || ...)) {
    fail_on_unsupported_type(type);
  }
}

}  // namespace onnxquant
