// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>

#include "onnxquant/compute/vector.h"
#include "onnxquant/compute/window.h"

/// These use the available threads. Tensors are laid out as in ONNX, and none is empty.
namespace onnxquant::compute {

/// Whether an input with its padding written out is of a reasonable size, as these need it to be.
bool pads_modestly(const Window& window);

struct Convolution {
  Window window;
  int64_t batch;
  int64_t groups;
  /// These two count the channels of one group.
  int64_t inputs;
  int64_t outputs;
  const float* weights;
  /// May be null.
  const float* bias;
  Clamp clamp;
  /// Only multiplies inputs by weights and adds, so that small whole numbers stay exact.
  bool is_exact = false;
};

void convolve(const Convolution& conv, const float* x, float* y);

enum class Pooling { kMax, kSum };

/// Reduces what each window holds of the input, in each of `planes` planes.
void pool(Pooling pooling, const Window& window, int64_t planes, const float* x, float* y);

}  // namespace onnxquant::compute
