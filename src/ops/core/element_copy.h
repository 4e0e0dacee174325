#pragma once

#include <cstring>
#include <span>

#include "onnxquant/ir/tensor.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// Lets `move`, which only rearranges whole bytes, work on sources of any one type: strings reach
/// it as numbers and packed integers as bytes, and its result is turned back. Zero bytes stand for
/// zero or for the empty string. Throws if the sources' types differ.
Tensor move_elements(std::span<const Tensor> sources,
                     FunctionRef<Tensor(std::span<const Tensor>)> move);

/// For the types that move_elements() passes on.
inline int64_t element_bytes(const Tensor& tensor) { return bit_width(tensor.type()) / 8; }

/// memcpy, without a call for a single float or int64.
inline void copy_bytes(char* to, const char* from, size_t count) {
  if (count == 4) {
    std::memcpy(to, from, 4);
  } else if (count == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, count);
  }
}

}  // namespace onnxquant
