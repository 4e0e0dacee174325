// Internal header: not installed, and free to change.
#pragma once

#include <string_view>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Checks, in linear time, that every value is defined before it is read and in a graph that its
/// reader can see, and that names, producers and use lists agree. A fault is ours and not the
/// user's, so it throws std::logic_error, which names `stage` as the cause.
void check_consistency(const Model& model, std::string_view stage);

}  // namespace onnxquant
