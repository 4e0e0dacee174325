#include "attribute_reader.h"

#include "fields.h"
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

/// Without its name, since a function's body may use it under another.
OpaqueAttribute read_opaque(const AttributeRecord& record) {
  OpaqueAttribute opaque;
  for_each_field(record.bytes, [&](const Field& field) {
    if (field.number != kName) opaque.bytes += field.record;
  });
  return opaque;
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
    default: return read_opaque(record);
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
