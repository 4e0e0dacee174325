#pragma once

#include <string>
#include <string_view>

#include "onnxquant/ir/attributes.h"
#include "source_files.h"
#include "wire.h"

namespace ONNX_NAMESPACE {
class AttributeProto;
class SparseTensorProto;
class TensorProto;
}  // namespace ONNX_NAMESPACE

namespace onnxquant {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Reads the tensors of one message, and the attributes that may hold them.
class TensorReader {
 public:
  /// For a message that was built in memory.
  TensorReader() = default;
  /// Parses the model file of `files` into `message`. Large tensors stay where they are mapped.
  TensorReader(SourceFiles& files, Proto& message);

  NamedTensor read(const ONNX_NAMESPACE::TensorProto& stored) const;
  /// Makes it dense.
  NamedTensor read(const ONNX_NAMESPACE::SparseTensorProto& sparse) const;
  /// Any attribute but a subgraph.
  Attribute read(const ONNX_NAMESPACE::AttributeProto& attribute) const;
  /// The tensor that this attribute gives a Constant node.
  Tensor read_constant(const ONNX_NAMESPACE::AttributeProto& attribute) const;

 private:
  void make_whole(const ONNX_NAMESPACE::TensorProto& stored,
                  ONNX_NAMESPACE::TensorProto& copy) const;
  OpaqueAttribute read_opaque(const ONNX_NAMESPACE::AttributeProto& attribute) const;

  SourceFiles* files_ = nullptr;
  UnparsedTensors unparsed_;
};

}  // namespace onnxquant
