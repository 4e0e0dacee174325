#include "attribute_reader.h"

#include "fields.h"
#include "model_writer.h"
#include "tensor_reader.h"
#include "wire.h"

namespace onnxquant {
namespace {

using namespace fields::attribute;

template <class T>
std::vector<T> read_list(const AttributeRecord& record) {
  std::vector<T> list;
  for_each_field(record.bytes, [&](const Field& field) {
    if (field.number != record.kind) return;
    if constexpr (std::is_same_v<T, std::string>) {
      list.emplace_back(field.bytes());
    } else {
      field.append_to(list);
    }
  });
  return list;
}

template <class T>
T read_number(const AttributeRecord& record) {
  const std::vector<T> list = read_list<T>(record);
  return list.empty() ? T{} : list.back();
}

/// The output will not be beside the input's external data.
Message with_own_data(std::string_view tensor, SourceFiles* files) {
  bool is_external = false;
  for_each_field(tensor, [&](const Field& field) {
    is_external |= field.number == fields::tensor::kDataLocation && field.integer() != 0;
  });
  Message record;
  if (is_external) {
    const NamedTensor read = read_tensor(tensor, files);
    record.append(write_tensor(read.name, read.tensor).to_string());
  } else {
    record.append(tensor);
  }
  return record;
}

/// Without its name, since a function's body may use it under another.
OpaqueAttribute read_opaque(const AttributeRecord& record, SourceFiles* files) {
  Message opaque;
  for_each_field(record.bytes, [&](const Field& field) {
    if (field.number == kTensors) {
      opaque.add_message(kTensors, with_own_data(field.bytes(), files));
    } else if (field.number != kName) {
      opaque.append(field.record);
    }
  });
  return {opaque.to_string()};
}

}  // namespace

Attribute read_attribute(const AttributeRecord& record, SourceFiles* files) {
  // clang-format off
  switch (record.kind) {
    case kFloat: return read_number<float>(record);
    case kInt: return read_number<int64_t>(record);
    case kString: return std::string(record.payload);
    case kTensor: return read_tensor(record.payload, files).tensor;
    case kFloats: return read_list<float>(record);
    case kInts: return read_list<int64_t>(record);
    case kStrings: return read_list<std::string>(record);
    case kGraphs: fail("the attribute ", quote(record.name), " is a list of graphs, which is not supported");
    default: return read_opaque(record, files);
  }
  // clang-format on
}

Tensor read_constant(const AttributeRecord& record, SourceFiles* files) {
  // clang-format off
  switch (record.kind) {
    case kFloat: return Tensor::scalar(read_number<float>(record));
    case kInt: return Tensor::scalar(read_number<int64_t>(record));
    case kString: return Tensor::of_strings({}, {std::string(record.payload)});
    case kTensor: return read_tensor(record.payload, files).tensor;
    case kSparseTensor: return read_sparse_tensor(record.payload, files).tensor;
    case kFloats: return Tensor::vector(read_list<float>(record));
    case kInts: return Tensor::vector(read_list<int64_t>(record));
    default: break;
  }
  // clang-format on
  require(record.kind == kStrings, "the attribute ", quote(record.name), " is not a tensor");
  const std::vector<std::string> strings = read_list<std::string>(record);
  return Tensor::of_strings({std::ssize(strings)}, strings);
}

}  // namespace onnxquant
