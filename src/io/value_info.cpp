#include "value_info.h"

#include "fields.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

DeclaredDim read_dim(std::string_view record, ValueInfo& info) {
  DeclaredDim dim;
  for_each_field(record, [&](const Field& field) {
    info.has_negative_size |= field.number == fields::shape::kSize && field.integer() < 0;
    if (field.number == fields::shape::kSize && field.integer() >= 0) dim.size = field.integer();
    if (field.number == fields::shape::kName) dim.name = field.bytes();
  });
  return dim;
}

void read_tensor_type(std::string_view record, ValueInfo& info) {
  DeclaredType& declared = info.declared;
  for_each_field(record, [&](const Field& field) {
    if (field.number == fields::type::kElement) {
      declared.element = static_cast<DataType>(field.integer());
    } else if (field.number == fields::type::kShape) {
      std::vector<DeclaredDim>& shape = declared.shape.emplace();
      for_each_field(field.bytes(), [&](const Field& dim) {
        if (dim.number != fields::shape::kDim) return;
        require(shape.size() < limits::kRank, "a declared shape is over the limit of rank ",
                limits::kRank);
        shape.push_back(read_dim(dim.bytes(), info));
      });
    }
  });
}

/// Reads as far as optional(sequence(tensor)). Maps and deeper nesting stay unknown.
void read_type(std::string_view record, ValueInfo& info) {
  DeclaredType& declared = info.declared;
  using namespace fields::type;
  for_each_field(record, [&](const Field& field) {
    if (field.number == kTensor) return read_tensor_type(field.bytes(), info);
    if (field.number == kOptional && !declared.is_optional && !declared.is_sequence) {
      declared.is_optional = true;
    } else if (field.number == kSequence && !declared.is_sequence) {
      declared.is_sequence = true;
    } else {
      return;
    }
    for_each_field(field.bytes(), [&](const Field& inner) {
      if (inner.number == kElement) read_type(inner.bytes(), info);
    });
  });
}

Message nest(int number, const Message& inner) {
  Message outer;
  outer.add_message(number, inner);
  return outer;
}

Message write_type(const DeclaredType& declared) {
  using namespace fields::type;
  Message tensor;
  tensor.add_integer(kElement, static_cast<int>(declared.element));
  if (declared.shape) {
    Message shape;
    for (const DeclaredDim& dim : *declared.shape) {
      Message record;
      if (dim.size) record.add_integer(fields::shape::kSize, *dim.size);
      if (!dim.size && !dim.name.empty()) record.add_bytes(fields::shape::kName, dim.name);
      shape.add_message(fields::shape::kDim, record);
    }
    tensor.add_message(kShape, shape);
  }
  Message type = nest(kTensor, tensor);
  if (declared.is_sequence) type = nest(kSequence, nest(kElement, type));
  return declared.is_optional ? nest(kOptional, nest(kElement, type)) : type;
}

}  // namespace

ValueInfo read_value_info(std::string_view record) {
  ValueInfo info;
  for_each_field(record, [&](const Field& field) {
    if (field.number == fields::value_info::kName) info.name = field.bytes();
    if (field.number == fields::value_info::kType) read_type(field.bytes(), info);
    info.declared.opaque += field.record;
  });
  return info;
}

Message write_value_info(std::string_view name, const DeclaredType& declared) {
  using namespace fields::value_info;
  Message info;
  info.add_bytes(kName, name);
  // The file's own type may say more than we read, but it holds only while nobody changed ours.
  const Message type = write_type(declared);
  const ValueInfo stated = read_value_info(declared.opaque);
  const bool is_changed =
      declared.element != DataType::kUndefined &&
      (type.to_string() != write_type(stated.declared).to_string() || stated.has_negative_size);
  if (is_changed) info.add_message(kType, type);
  for_each_field(declared.opaque, [&](const Field& field) {
    if (field.number != kName && (field.number != kType || !is_changed)) info.append(field.record);
  });
  return info;
}

bool has_type(const DeclaredType& declared) {
  bool is_stated = declared.element != DataType::kUndefined;
  for_each_field(declared.opaque, [&](const Field& field) {
    is_stated |= field.number == fields::value_info::kType;
  });
  return is_stated;
}

std::string name_in_file(const DeclaredType& declared) {
  return std::string(read_value_info(declared.opaque).name);
}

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
  if (!has_type(declared)) {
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
