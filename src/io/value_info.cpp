#include "value_info.h"

#include "onnxquant/support/limits.h"
#include "proto.h"
#include "wire.h"

namespace onnxquant {
namespace {

proto::ValueInfoProto record_of(const DeclaredType& declared) {
  proto::ValueInfoProto info;
  parse(declared.opaque, info);
  return info;
}

void write_shape(const std::vector<DeclaredDim>& dims, proto::TensorShapeProto& shape) {
  if (shape.dim_size() != std::ssize(dims)) shape.clear_dim();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    auto& dim = axis < shape.dim_size() ? *shape.mutable_dim(axis) : *shape.add_dim();
    if (dims[axis].size) {
      dim.set_dim_value(*dims[axis].size);
    } else if (!dims[axis].name.empty()) {
      dim.set_dim_param(dims[axis].name);
    } else if (dim.has_dim_value() || !dim.dim_param().empty()) {
      dim.clear_value();
    }
  }
}

}  // namespace

/// Reads as far as optional(sequence(tensor)). Maps and deeper nesting stay unknown.
DeclaredType read_declared(const proto::ValueInfoProto& info) {
  DeclaredType declared{.opaque = info.SerializeAsString()};
  const proto::TypeProto* type = &info.type();
  declared.is_optional = type->has_optional_type();
  if (declared.is_optional) type = &type->optional_type().elem_type();
  declared.is_sequence = type->has_sequence_type();
  if (declared.is_sequence) type = &type->sequence_type().elem_type();
  const proto::TypeProto::Tensor& tensor = type->tensor_type();
  declared.element = static_cast<DataType>(tensor.elem_type());
  if (!tensor.has_shape()) return declared;
  require(tensor.shape().dim_size() <= limits::kRank, "a declared shape is over the limit of rank ",
          limits::kRank);
  declared.shape.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    // Some exporters write -1 for a size that varies, and onnx's checker takes it for a size.
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    declared.shape->push_back(
        {is_fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return declared;
}

/// Edits the file's own record, which may say more than we read.
proto::ValueInfoProto write_value_info(const std::string& name, const DeclaredType& declared) {
  proto::ValueInfoProto info = record_of(declared);
  info.set_name(name);
  if (declared.element == DataType::kUndefined) return info;
  proto::TypeProto* type = info.mutable_type();
  if (declared.is_optional) type = type->mutable_optional_type()->mutable_elem_type();
  if (declared.is_sequence) type = type->mutable_sequence_type()->mutable_elem_type();
  proto::TypeProto::Tensor& tensor = *type->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(declared.element));
  declared.shape ? write_shape(*declared.shape, *tensor.mutable_shape()) : tensor.clear_shape();
  return info;
}

std::string name_in_file(const DeclaredType& declared) { return record_of(declared).name(); }

DeclaredType declare(const Type& type) {
  DeclaredType declared{type.element, std::nullopt, type.is_sequence, type.is_optional};
  if (type.shape) {
    declared.shape.emplace();
    for (const Dim& dim : *type.shape) declared.shape->push_back({dim.constant()});
  }
  return declared;
}

DeclaredType declare_output(DeclaredType declared, const Type& type, bool is_main_graph) {
  DeclaredType inferred = declare(type);
  if (declared.element == DataType::kUndefined && !record_of(declared).has_type()) {
    return is_main_graph ? inferred : declared;
  }
  if (!inferred.shape || declared.is_sequence) return declared;
  if (!declared.shape || declared.shape->size() != inferred.shape->size()) {
    declared.shape = is_main_graph ? inferred.shape : std::nullopt;
    return declared;
  }
  for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
    std::optional<int64_t>& size = (*declared.shape)[axis].size;
    const std::optional<int64_t> proved = (*inferred.shape)[axis].size;
    if (proved && size != proved) size.reset();
  }
  return declared;
}

}  // namespace onnxquant
