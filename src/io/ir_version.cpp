#include "ir_version.h"

#include <algorithm>
#include <span>

namespace onnxquant {
namespace {

/// The last of something that each IR version has.
struct Release {
  int last;
  int ir_version;
};

constexpr Release kOpsets[] = {{14, 7}, {18, 8}, {20, 9}, {22, 10}, {23, 11}, {24, 12}, {27, 13}};
constexpr Release kMlOpsets[] = {{2, 7}, {3, 8}, {4, 9}, {5, 10}};
/// Element types are numbered in the order in which they came.
constexpr Release kTypes[] = {
    {static_cast<int>(DataType::kBfloat16), 7},    {static_cast<int>(DataType::kFloat8E5M2Fnuz), 9},
    {static_cast<int>(DataType::kInt4), 10},       {static_cast<int>(DataType::kFloat4E2M1), 11},
    {static_cast<int>(DataType::kFloat8E8M0), 12}, {static_cast<int>(DataType::kInt2), 13}};
constexpr int64_t kOptionalsIrVersion = 8;

}  // namespace

int64_t oldest_ir_version(const Model& model) {
  int64_t version = 0;
  const auto need = [&](std::span<const Release> releases, int number) {
    const auto found = std::ranges::lower_bound(releases, number, {}, &Release::last);
    version =
        std::max<int64_t>(version, found == releases.end() ? model.ir_version : found->ir_version);
  };
  const auto need_type = [&](DataType type) { need(kTypes, static_cast<int>(type)); };
  const auto need_declared = [&](const DeclaredType& declared) {
    need_type(declared.element);
    if (declared.is_optional) version = std::max(version, kOptionalsIrVersion);
  };
  const auto need_values = [&](const std::vector<Value*>& values) {
    for (const Value* value : values) {
      if (!value) continue;
      need_type(value->type.element);
      need_declared(value->declared);
    }
  };
  need(kOpsets, model.opset());
  model.graph().for_each_graph([&](const Graph& graph) {
    need_values(graph.inputs());
    need_values(graph.constants());
    for (const OutputSlot& slot : graph.output_slots) need_declared(slot.declared);
    for (const Node* node : graph.nodes()) {
      need_values(node->outputs());
      if (node->domain == "ai.onnx.ml") need(kMlOpsets, node->opset());
      for (const auto& [name, attribute] : node->attributes.entries()) {
        if (const auto* tensor = std::get_if<Tensor>(&attribute)) need_type(tensor->type());
        // It may hold tensors or types.
        if (std::holds_alternative<OpaqueAttribute>(attribute)) {
          version = std::max(version, model.ir_version);
        }
      }
    }
  });
  return version;
}

}  // namespace onnxquant
