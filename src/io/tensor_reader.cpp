#include "tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "onnxquant/io/datum_file.h"
#include "onnxquant/support/limits.h"
#include "proto.h"

namespace onnxquant {
namespace {

using proto::AttributeProto;
using proto::TensorProto;

DataType type_of(const TensorProto& record) { return static_cast<DataType>(record.data_type()); }

template <class Repeated>
auto list_of(const Repeated& field) {
  return std::vector<typename Repeated::value_type>(field.begin(), field.end());
}

/// Gives a weight's pages back as soon as nothing refers to it, as when it has been folded.
struct MappedWeight {
  explicit MappedWeight(FileRegion mapped) : region(std::move(mapped)) {}
  ~MappedWeight() { evict_if_mapped(region.bytes); }
  FileRegion region;
};

Tensor copy_and_evict(const TensorProto& record, const FileRegion& region) {
  constexpr size_t kPieceBytes = 4 << 20;
  Tensor copy = Tensor::uninitialized(type_of(record), list_of(record.dims()));
  for (size_t at = 0; at < region.bytes.size(); at += kPieceBytes) {
    const std::string_view piece = region.bytes.substr(at, kPieceBytes);
    std::memcpy(copy.mutable_bytes() + at, piece.data(), piece.size());
    evict_if_mapped(piece);
  }
  return copy;
}

Tensor tensor_in(const TensorProto& record, const FileRegion& region) {
  if (!region.file || region.bytes.size() < kSmallestMappedTensor) {
    return Tensor::copy_of(type_of(record), list_of(record.dims()), region.bytes);
  }
  const int alignment = std::clamp(bit_width(type_of(record)) / 8, 1, 8);
  if (reinterpret_cast<uintptr_t>(region.bytes.data()) % alignment != 0 &&
      region.bytes.size() == byte_count(type_of(record), element_count(list_of(record.dims())))) {
    return copy_and_evict(record, region);
  }
  return Tensor::view_of(type_of(record), list_of(record.dims()), region.bytes,
                         std::make_shared<const MappedWeight>(region));
}

uint64_t parse_size(const std::string& key, const std::string& text) {
  uint64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  require(error == std::errc() && end == text.data() + text.size(), "its external data has the ",
          key, ' ', quote(text));
  return size;
}

FileRegion external_region(const TensorProto& record, SourceFiles* files) {
  require(files, "it cannot have external data here");
  std::string location;
  uint64_t offset = 0;
  uint64_t length = byte_count(type_of(record), element_count(list_of(record.dims())));
  for (const proto::StringStringEntryProto& entry : record.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_size(entry.key(), entry.value());
    if (entry.key() == "length") length = parse_size(entry.key(), entry.value());
  }
  return files->external_data(location, offset, length);
}

/// Elements in the fields for each type, rather than in raw_data.
std::string typed_data(const TensorProto& record) {
  std::string bytes;
  const auto gather = [&](const auto& field, size_t width) {
    bytes.reserve(bytes.size() + field.size() * width);
    for (const auto& value : field) {
      bytes.append(reinterpret_cast<const char*>(&value), std::min(width, sizeof value));
    }
  };
  const size_t width = std::max(bit_width(type_of(record)) / 8, 1);
  gather(record.float_data(), sizeof(float));
  gather(record.double_data(), sizeof(double));
  gather(record.int32_data(), width);
  gather(record.int64_data(), width);
  gather(record.uint64_data(), width);
  return bytes;
}

/// Parses a large tensor but for its elements, if they lie in one run that can be mapped. Packed
/// floats are laid out as raw_data is.
std::string_view parse_around_elements(std::string_view bytes, TensorProto& record) {
  std::vector<std::string_view> runs;
  parse_except(bytes, record, [&](int number, std::string_view contents) {
    const bool is_run = number == TensorProto::kRawDataFieldNumber ||
                        number == TensorProto::kFloatDataFieldNumber ||
                        number == TensorProto::kDoubleDataFieldNumber;
    if (is_run) runs.push_back(contents);
    return is_run;
  });
  if (runs.empty()) return {};
  if (runs.size() == 1 && record.float_data().empty() && record.double_data().empty()) {
    return runs[0];
  }
  record.Clear();
  parse(bytes, record);
  return {};
}

Tensor read_contents(const TensorProto& record, std::string_view mapped, SourceFiles* files) {
  if (type_of(record) == DataType::kString) {
    return Tensor::of_strings(list_of(record.dims()), list_of(record.string_data()));
  }
  require(bit_width(type_of(record)) != 0, "its element type, number ", record.data_type(),
          ", is not one that onnxquant knows");
  if (record.data_location() == TensorProto::EXTERNAL) {
    return tensor_in(record, external_region(record, files));
  }
  if (!mapped.empty()) return tensor_in(record, {files->model_file(), mapped});
  if (record.has_raw_data()) return tensor_in(record, {nullptr, record.raw_data()});
  return tensor_in(record, {nullptr, typed_data(record)});
}

Tensor densify(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const int64_t size = element_count(shape);
  const size_t width = bit_width(values.type()) / 8;
  require(width > 0, "it cannot hold ", values.type(), " elements");
  require(byte_count(values.type(), size) <= limits::kSparseTensorBytes, "its dense shape ", shape,
          " is over the limit of ", limits::kSparseTensorBytes >> 30, " GiB");
  // Each element has one flat index, or one index for each axis.
  const Shape extents = indices.rank() == 2 ? shape : Shape{size};
  const std::vector<int64_t> coordinates =
      indices.is_defined() ? indices.to_ints() : std::vector<int64_t>();
  require(coordinates.size() == values.size() * extents.size(), "it has ", values.size(),
          " values but indices of shape ", indices.shape());
  Tensor dense = Tensor::zeros(values.type(), shape);
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      require(*coordinate >= 0 && *coordinate < extent, "its index ", *coordinate,
              " is out of range");
      position = position * extent + *coordinate++;
    }
    std::memcpy(dense.mutable_bytes() + position * width, &values.bytes()[i * width], width);
  }
  return dense;
}

NamedTensor naming_errors(const std::string& name, FunctionRef<Tensor()> read) {
  try {
    return {name, read()};
  } catch (const Error& error) {
    fail(name.empty() ? "a tensor" : "the tensor " + quote(name), ": ", error.what());
  }
}

/// The oldest files state no type.
AttributeProto::AttributeType kind_of(const AttributeProto& attribute) {
  const std::pair<bool, AttributeProto::AttributeType> kinds[] = {
      {attribute.type() != AttributeProto::UNDEFINED, attribute.type()},
      {attribute.has_f(), AttributeProto::FLOAT},
      {attribute.has_i(), AttributeProto::INT},
      {attribute.has_s(), AttributeProto::STRING},
      {attribute.has_t(), AttributeProto::TENSOR},
      {!attribute.floats().empty(), AttributeProto::FLOATS},
      {!attribute.ints().empty(), AttributeProto::INTS},
      {!attribute.strings().empty(), AttributeProto::STRINGS},
      {!attribute.graphs().empty(), AttributeProto::GRAPHS}};
  for (const auto& [is_set, kind] : kinds) {
    if (is_set) return kind;
  }
  return AttributeProto::UNDEFINED;
}

Datum read_sequence(const proto::SequenceProto& sequence, const TensorReader& reader) {
  require(sequence.sequence_values().empty(), "a sequence of sequences is not supported");
  std::vector<Tensor> tensors;
  for (const TensorProto& tensor : sequence.tensor_values()) {
    tensors.push_back(reader.read(tensor).tensor);
  }
  return Datum::of_sequence(std::move(tensors));
}

NamedDatum read_datum(SourceFiles& files, const DeclaredType& expected) {
  if (expected.is_optional) {
    proto::OptionalProto optional;
    const TensorReader reader(files, optional);
    Datum datum;
    if (optional.has_sequence_value()) datum = read_sequence(optional.sequence_value(), reader);
    if (optional.has_tensor_value()) datum = reader.read(optional.tensor_value()).tensor;
    return {optional.name(), std::move(datum)};
  }
  if (expected.is_sequence) {
    proto::SequenceProto sequence;
    const TensorReader reader(files, sequence);
    return {sequence.name(), read_sequence(sequence, reader)};
  }
  TensorProto tensor;
  NamedTensor read = TensorReader(files, tensor).read(tensor);
  return {std::move(read.name), std::move(read.tensor)};
}

}  // namespace

TensorReader::TensorReader(SourceFiles& files, Proto& message)
    : files_(&files), unparsed_(parse_around_tensors(files.model_file()->bytes(), message)) {}

NamedTensor TensorReader::read(const TensorProto& stored) const {
  TensorProto parsed;
  const auto found = unparsed_.find(&stored);
  const bool is_parsed = found == unparsed_.end();
  const std::string_view mapped = is_parsed ? "" : parse_around_elements(found->second, parsed);
  const TensorProto& record = is_parsed ? stored : parsed;
  return naming_errors(record.name(), [&] { return read_contents(record, mapped, files_); });
}

NamedTensor TensorReader::read(const proto::SparseTensorProto& sparse) const {
  const NamedTensor values = read(sparse.values());
  const Tensor indices = sparse.has_indices() ? read(sparse.indices()).tensor : Tensor();
  return naming_errors(values.name,
                       [&] { return densify(values.tensor, indices, list_of(sparse.dims())); });
}

Attribute TensorReader::read(const AttributeProto& attribute) const {
  // clang-format off
  switch (kind_of(attribute)) {
    case AttributeProto::FLOAT: return attribute.f();
    case AttributeProto::INT: return attribute.i();
    case AttributeProto::STRING: return attribute.s();
    case AttributeProto::TENSOR: return read(attribute.t()).tensor;
    case AttributeProto::FLOATS: return list_of(attribute.floats());
    case AttributeProto::INTS: return list_of(attribute.ints());
    case AttributeProto::STRINGS: return list_of(attribute.strings());
    case AttributeProto::GRAPHS:
      fail("the attribute ", quote(attribute.name()), " is a list of graphs, which is not supported");
    default: return read_opaque(attribute);
  }
  // clang-format on
}

Tensor TensorReader::read_constant(const AttributeProto& attribute) const {
  // clang-format off
  switch (kind_of(attribute)) {
    case AttributeProto::FLOAT: return Tensor::scalar(attribute.f());
    case AttributeProto::INT: return Tensor::scalar(attribute.i());
    case AttributeProto::STRING: return Tensor::of_strings({}, {attribute.s()});
    case AttributeProto::TENSOR: return read(attribute.t()).tensor;
    case AttributeProto::SPARSE_TENSOR: return read(attribute.sparse_tensor()).tensor;
    case AttributeProto::FLOATS: return Tensor::vector(list_of(attribute.floats()));
    case AttributeProto::INTS: return Tensor::vector(list_of(attribute.ints()));
    case AttributeProto::STRINGS:
      return Tensor::of_strings({attribute.strings_size()}, list_of(attribute.strings()));
    default: fail("the attribute ", quote(attribute.name()), " is not a tensor");
  }
  // clang-format on
}

/// The copy will be saved, and not beside the input's external data.
void TensorReader::make_whole(const TensorProto& stored, TensorProto& copy) const {
  if (const auto found = unparsed_.find(&stored); found != unparsed_.end()) {
    parse(found->second, copy);
  }
  if (copy.data_location() != TensorProto::EXTERNAL) return;
  copy.set_raw_data(read(copy).tensor.bytes());
  copy.clear_external_data();
  copy.clear_data_location();
}

OpaqueAttribute TensorReader::read_opaque(const AttributeProto& attribute) const {
  AttributeProto copy = attribute;
  copy.clear_name();  // a function's body may use it under another
  for (int i = 0; i < copy.tensors_size(); ++i) {
    make_whole(attribute.tensors(i), *copy.mutable_tensors(i));
  }
  const auto make_parts_whole = [&](const auto& stored, proto::SparseTensorProto& sparse) {
    if (sparse.has_values()) make_whole(stored.values(), *sparse.mutable_values());
    if (sparse.has_indices()) make_whole(stored.indices(), *sparse.mutable_indices());
  };
  if (copy.has_sparse_tensor()) {
    make_parts_whole(attribute.sparse_tensor(), *copy.mutable_sparse_tensor());
  }
  for (int i = 0; i < copy.sparse_tensors_size(); ++i) {
    make_parts_whole(attribute.sparse_tensors(i), *copy.mutable_sparse_tensors(i));
  }
  OpaqueAttribute opaque;
  require(copy.SerializeToString(&opaque.bytes), "the attribute ", quote(attribute.name()),
          " is over ONNX's limit of 2 GiB");
  return opaque;
}

NamedDatum load_datum(const std::string& path, const DeclaredType& expected) {
  SourceFiles files(path);
  try {
    return read_datum(files, expected);
  } catch (const Error& error) {
    fail(quote(path), " is not a valid ONNX tensor file: ", error.what());
  }
}

}  // namespace onnxquant
