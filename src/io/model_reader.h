#pragma once

#include <memory>
#include <string_view>

#include "onnxquant/ir/model.h"
#include "source_files.h"

namespace onnxquant {

/// Builds the model that a ModelProto's bytes describe, as load_model() promises it. See
/// read_tensor() for `files`.
std::unique_ptr<Model> read_model(std::string_view bytes, SourceFiles* files);

}  // namespace onnxquant
