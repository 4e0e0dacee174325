// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "onnxquant/ir/tensor.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// What an npy file says before its elements.
struct NpyHeader {
  /// Undefined for what no tensor can hold, such as Python objects.
  DataType type = DataType::kUndefined;
  /// NumPy's own words for the type: "<f4".
  std::string descr;
  Shape shape;
  bool fortran_order = false;
  size_t item_size = 0;
  size_t data_offset = 0;

  /// Throws if the type is undefined or a file of this size cannot be the array.
  void check_file_size(uint64_t size) const;
};

/// parse_npy_header() reads no further than this.
constexpr size_t kLongestNpyHeader = 4096;

NpyHeader parse_npy_header(std::string_view bytes);
/// A copy of `count` slices along axis 0 of a whole npy file. A scalar counts as one slice.
Tensor read_npy_rows(const NpyHeader& header, std::string_view bytes, int64_t first, int64_t count);
/// From a stream. `fill` is called once, for all the bytes that follow the header.
Tensor read_npy_elements(NpyHeader header, FunctionRef<void(std::span<char>)> fill);
Tensor parse_npy(std::string_view bytes);

/// An npy file is `head` followed by the bytes of `elements`.
struct NpyParts {
  std::string head;
  Tensor elements;
};

/// Types that NumPy lacks are widened: bfloat16 to float32, and packed integers to int8.
NpyParts format_npy(const Tensor& tensor);

}  // namespace onnxquant
