#pragma once

#include <cstdint>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// The oldest IR version that has the model's opsets and element types, so that older runtimes load
/// it. Where those are newer than we know, it is no older than the model's own.
int64_t oldest_ir_version(const Model& model);

}  // namespace onnxquant
