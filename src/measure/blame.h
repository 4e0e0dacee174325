#pragma once

#include <vector>

#include "onnxquant/measure/comparison.h"

namespace onnxquant {

/// The quantized layers by what each does to the tasks, the worst first. It runs a few of the
/// samples, and fewer for a larger model.
std::vector<LayerError> blame_layers(const Judge& judge, const Model& source,
                                     const Model& quantized, std::vector<SampleScore> samples);

}  // namespace onnxquant
