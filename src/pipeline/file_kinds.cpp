#include "file_kinds.h"

#include <algorithm>
#include <array>
#include <set>

#include "onnxquant/support/hash.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

/// ONNX has no magic number. A model opens with its IR version, and then a field of ModelProto
/// that a TensorProto does not have in that place.
bool opens_a_model(std::string_view head) {
  constexpr std::string_view kNextFields = "\x12\x1a\x22\x28\x32\x3a\x42\x72";
  return head.size() > 2 && head[0] == '\x08' && head[1] > 0 && head[1] < ' ' &&
         kNextFields.find(head[2]) != std::string_view::npos;
}

bool opens_a_report(std::string_view head) {
  const auto has = [&](std::string_view text) { return head.find(text) != std::string_view::npos; };
  return (head.starts_with('{') && has(R"("tool_version")") && has(R"("verdict")")) ||
         (head.starts_with("<!DOCTYPE html>") && has(">onnxquant "));
}

bool is_text(std::string_view head) {
  return std::ranges::all_of(head, [](uint8_t c) { return c >= ' ' || (c >= '\t' && c <= '\r'); });
}

bool is_quantized_operator(const Node& node) {
  constexpr std::array kParts{"Quant", "quant",      "QLinear",  "Integer", "NBits",
                              "QGemm", "QAttention", "QOrdered", "Bnb4"};
  return std::ranges::any_of(
      kParts, [&](const char* part) { return node.op_type.find(part) != std::string::npos; });
}

void for_each_weight(const Model& model, FunctionRef<void(const Tensor&)> visit) {
  model.graph().for_each_graph([&](const Graph& graph) {
    for (const Value* value : graph.constants()) {
      const Tensor& tensor = *value->constant();
      if (tensor.rank() >= 2 && tensor.type() != DataType::kBool) visit(tensor);
    }
  });
}

struct Census {
  bool has_quantized_operators = false;
  int64_t float_weights = 0;
  /// Of eight bits or fewer.
  int64_t narrow_weights = 0;
};

Census census_of(const Model& model) {
  Census census;
  model.graph().for_each_node(
      [&](const Node& node) { census.has_quantized_operators |= is_quantized_operator(node); });
  for_each_weight(model, [&](const Tensor& tensor) {
    const int bits = bit_width(tensor.type());
    if (is_floating(tensor.type())) census.float_weights += tensor.size();
    if (bits > 0 && bits <= 8) census.narrow_weights += tensor.size();
  });
  return census;
}

std::set<uint64_t> float_weight_hashes(const Model& model) {
  std::set<uint64_t> hashes;
  for_each_weight(model, [&](const Tensor& tensor) {
    if (is_floating(tensor.type())) hashes.insert(hash_bytes(tensor.bytes()));
  });
  return hashes;
}

}  // namespace

std::optional<FileKind> kind_of_file(const std::string& path) {
  // Past the style sheet of an HTML report.
  constexpr size_t kHeadBytes = 1 << 15;
  if (!os::is_file(path)) return std::nullopt;
  const MappedFile file(path);
  const std::string_view head = file.bytes().substr(0, kHeadBytes);
  if (head.empty()) return std::nullopt;
  if (opens_a_model(head)) return FileKind::kModel;
  if (head.starts_with("OQSTATS\n")) return FileKind::kStatistics;
  if (opens_a_report(head)) return FileKind::kReport;
  if (head.substr(0, 100).find(R"("onnxquant costs")") != head.npos) return FileKind::kCosts;
  for (const char* magic : {"PK\3\4", "PK\5\6", "\x93NUMPY"}) {
    if (head.starts_with(magic)) return FileKind::kArrays;
  }
  return is_text(head) ? FileKind::kText : FileKind::kOther;
}

std::string_view describe(FileKind kind) {
  constexpr std::array kNames{"an ONNX model", "a model's weights",     "a statistics file",
                              "a report",      "a cost file",           "a NumPy or zip file",
                              "a text file",   "a file of another kind"};
  return kNames[static_cast<size_t>(kind)];
}

bool is_less_quantized(const Model& other, const Model& prepared) {
  const Census found = census_of(other);
  const bool is_quantized = census_of(prepared).has_quantized_operators;
  if (is_quantized && !found.has_quantized_operators && found.narrow_weights == 0) return true;
  // The usual run over an earlier result, which should not pay for loading the input again.
  if (!is_quantized && found.has_quantized_operators) return false;
  // Preparing turns integers behind a Cast into floats, which an earlier output may then hold.
  const Census given = census_of(*load_model(prepared.source_files[0]));
  return given.narrow_weights > found.narrow_weights && given.float_weights < found.float_weights &&
         !std::ranges::includes(float_weight_hashes(prepared), float_weight_hashes(other));
}

}  // namespace onnxquant
