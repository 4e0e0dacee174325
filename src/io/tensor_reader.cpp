#include "tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "fields.h"
#include "onnxquant/support/limits.h"
#include "records.h"
#include "wire.h"

namespace onnxquant {
namespace {

constexpr size_t kSmallestMappedTensor = 16 << 10;

struct TensorRecord {
  std::string_view name;
  DataType type = DataType::kUndefined;
  Shape shape;
  std::optional<std::string_view> raw;
  bool is_external = false;
  Metadata external;
};

TensorRecord parse_tensor(std::string_view bytes) {
  using namespace fields::tensor;
  TensorRecord record;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kDims) field.append_to(record.shape);
    if (field.number == kDataType) record.type = static_cast<DataType>(field.integer());
    if (field.number == kName) record.name = field.bytes();
    if (field.number == kRawData) record.raw = field.bytes();
    if (field.number == kDataLocation) record.is_external = field.integer() != 0;
    if (field.number == kExternalData) record.external.push_back(parse_entry(field.bytes()));
  });
  return record;
}

/// Gives a weight's pages back as soon as nothing refers to it, as when it has been folded.
struct MappedWeight {
  explicit MappedWeight(FileRegion mapped) : region(std::move(mapped)) {}
  ~MappedWeight() { region.file->evict(region.bytes); }
  FileRegion region;
};

Tensor copy_and_evict(const TensorRecord& record, const FileRegion& region) {
  constexpr size_t kPieceBytes = 4 << 20;
  Tensor copy = Tensor::uninitialized(record.type, record.shape);
  for (size_t at = 0; at < region.bytes.size(); at += kPieceBytes) {
    const std::string_view piece = region.bytes.substr(at, kPieceBytes);
    std::memcpy(copy.mutable_bytes() + at, piece.data(), piece.size());
    region.file->evict(piece);
  }
  return copy;
}

Tensor tensor_in(const TensorRecord& record, const FileRegion& region) {
  if (!region.file || region.bytes.size() < kSmallestMappedTensor) {
    return Tensor::copy_of(record.type, record.shape, region.bytes);
  }
  const int alignment = std::clamp(bit_width(record.type) / 8, 1, 8);
  if (reinterpret_cast<uintptr_t>(region.bytes.data()) % alignment != 0 &&
      region.bytes.size() == byte_count(record.type, element_count(record.shape))) {
    return copy_and_evict(record, region);
  }
  return Tensor::view_of(record.type, record.shape, region.bytes,
                         std::make_shared<const MappedWeight>(region));
}

uint64_t parse_size(const std::string& key, const std::string& text) {
  uint64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  require(error == std::errc() && end == text.data() + text.size(), "its external data has the ",
          key, ' ', quote(text));
  return size;
}

FileRegion external_region(const TensorRecord& record, SourceFiles* files) {
  require(files, "it cannot have external data here");
  std::string location;
  uint64_t offset = 0;
  uint64_t length = byte_count(record.type, element_count(record.shape));
  for (const auto& [key, text] : record.external) {
    if (key == "location") location = text;
    if (key == "offset") offset = parse_size(key, text);
    if (key == "length") length = parse_size(key, text);
  }
  return files->external_data(location, offset, length);
}

Tensor read_strings(std::string_view bytes, const TensorRecord& record) {
  std::vector<std::string> strings;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == fields::tensor::kStringData) strings.emplace_back(field.bytes());
  });
  return Tensor::of_strings(record.shape, std::move(strings));
}

/// Elements in the fields for each type, rather than in raw_data.
Tensor read_typed_data(std::string_view bytes, const TensorRecord& record, FileRegion region) {
  using namespace fields::tensor;
  const size_t width = std::clamp(bit_width(record.type) / 8, 1, 8);
  std::string gathered;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kFloatData || field.number == kDoubleData) {
      // One packed run of floats is laid out as raw_data is, so it is gathered only if more come.
      gathered += std::exchange(region.bytes, field.payload);
    } else if (field.number == kInt32Data || field.number == kInt64Data ||
               field.number == kUint64Data) {
      field.for_each_integer(
          [&](int64_t value) { gathered.append(reinterpret_cast<const char*>(&value), width); });
    }
  });
  return tensor_in(record, gathered.empty() ? region : FileRegion{{}, gathered += region.bytes});
}

Tensor read_contents(std::string_view bytes, const TensorRecord& record, SourceFiles* files) {
  if (record.type == DataType::kString) return read_strings(bytes, record);
  require(bit_width(record.type) != 0, "its element type, number ", static_cast<int>(record.type),
          ", is not one that onnxquant knows");
  if (record.is_external) return tensor_in(record, external_region(record, files));
  const FileRegion region{files ? files->model_file() : nullptr, record.raw.value_or("")};
  return record.raw ? tensor_in(record, region) : read_typed_data(bytes, record, region);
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

NamedTensor naming_errors(std::string_view name, FunctionRef<Tensor()> read) {
  try {
    return {name, read()};
  } catch (const WireError&) {
    throw;
  } catch (const Error& error) {
    fail(name.empty() ? "a tensor" : "the tensor " + quote(name), ": ", error.what());
  }
}

}  // namespace

NamedTensor read_tensor(std::string_view bytes, SourceFiles* files) {
  const TensorRecord record = parse_tensor(bytes);
  return naming_errors(record.name, [&] { return read_contents(bytes, record, files); });
}

NamedTensor read_sparse_tensor(std::string_view record, SourceFiles* files) {
  using namespace fields::sparse_tensor;
  NamedTensor values;
  Tensor indices;
  Shape shape;
  for_each_field(record, [&](const Field& field) {
    if (field.number == kValues) values = read_tensor(field.bytes(), files);
    if (field.number == kIndices) indices = read_tensor(field.bytes(), files).tensor;
    if (field.number == kDims) field.append_to(shape);
  });
  return naming_errors(values.name, [&] { return densify(values.tensor, indices, shape); });
}

}  // namespace onnxquant
