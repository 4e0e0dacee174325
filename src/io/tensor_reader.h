#pragma once

#include <string_view>

#include "onnxquant/ir/tensor.h"
#include "source_files.h"

namespace onnxquant {

struct NamedTensor {
  std::string_view name;
  Tensor tensor;
};

/// Reads a TensorProto. Its bytes lie in the model file of `files`, which the tensor then maps; or
/// anywhere if that is null, and the tensor is a copy.
NamedTensor read_tensor(std::string_view record, SourceFiles* files);
/// Reads a SparseTensorProto into a dense tensor.
NamedTensor read_sparse_tensor(std::string_view record, SourceFiles* files);

}  // namespace onnxquant
