#include "onnxquant/ops/operator.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <unordered_map>

#include "onnxquant/io/opsets.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

/// By type: a few domains may share one. Written only before main() starts.
using Registry = std::unordered_multimap<std::string_view, Operator>;

Registry& registry() {
  static Registry operators;
  return operators;
}

const Operator* find_registered(std::string_view domain, std::string_view op_type) {
  const auto [begin, end] = registry().equal_range(op_type);
  for (auto entry = begin; entry != end; ++entry) {
    if (entry->second.domain == domain) return &entry->second;
  }
  return nullptr;
}

/// The operators whose kernels follow the standard up to kReviewedOpset, past what libonnx knows.
constexpr int kReviewedOpset = 29;
// clang-format off
constexpr std::string_view kAheadOfLibonnx[] = {
    "Attention", "CausalConvWithState", "Expm1", "GeGLU", "GroupedMatMul", "HammingWindow",
    "LinearAttention", "Log1p", "LogCumSumExp", "MeanVarianceNormalization", "Pack",
    "SimplifiedLayerNormalization", "SpaceToDepth", "SwiGLU", "Unpack"};
// clang-format on

/// A new version of an operator brings new attributes or inputs, whose defaults keep the old
/// meaning, or new types and modes, which the kernels refuse. Released opsets gain attributes too,
/// which a function body would ignore.
bool is_known_version(const Node& node, const Operator& op) {
  if (op.run && node.opset() <= newest_known_opset()) return true;
  const bool is_ahead = std::ranges::count(kAheadOfLibonnx, op.op_type) > 0;
  return (is_ahead && node.opset() <= kReviewedOpset) || fits_known_schema(node);
}

/// Only output 0, or a subgraph's, can be an empty optional.
void require_all_outputs(KernelContext& context) {
  const Node& node = context.node();
  for (size_t i = 1; i < node.outputs().size() && node.subgraphs().empty(); ++i) {
    const bool is_read = node.output(i) && !node.output(i)->uses().empty();
    require<UnsupportedError>(!is_read || !context.outputs()[i].is_none(), "cannot compute output ",
                              i);
  }
}

bool needs_conversion(DataType type, Precision precision) {
  return (is_half(type) && precision != Precision::kAny) ||
         (type == DataType::kDouble && precision == Precision::kFloat);
}

}  // namespace

OperatorFamily::OperatorFamily(std::initializer_list<Operator> operators) {
  for (const Operator& op : operators) {
    if (find_registered(op.domain, op.op_type)) {
      throw std::logic_error(cat("the operator ", op.op_type, " is registered twice"));
    }
    registry().emplace(op.op_type, op);
  }
}

const Operator* find_operator(const Node& node) {
  const Operator* op = find_registered(node.domain, node.op_type);
  return op && (!node.domain.empty() || is_known_version(node, *op)) ? op : nullptr;
}

Role role_of(const Node& node) {
  const Operator* op = find_operator(node);
  return op ? op->role : Role::kFloatOnly;
}

std::vector<const Operator*> all_operators() {
  std::vector<const Operator*> operators;
  for (const auto& entry : registry()) operators.push_back(&entry.second);
  std::ranges::sort(operators, {},
                    [](const Operator* op) { return std::tie(op->domain, op->op_type); });
  return operators;
}

void run_operator(const Operator& op, KernelContext& context) {
  DataType original = DataType::kUndefined;
  for (Datum& input : context.inputs()) {
    if (!input.is_tensor() || !needs_conversion(input.tensor().type(), op.precision)) continue;
    if (original == DataType::kUndefined) original = input.tensor().type();
    input = input.tensor().cast(DataType::kFloat);
  }
  op.run(context);
  require_all_outputs(context);
  if (original == DataType::kUndefined) return;
  for (Datum& output : context.outputs()) {
    if (output.is_tensor() && output.tensor().type() == DataType::kFloat) {
      output = output.tensor().cast(original);
    }
  }
}

}  // namespace onnxquant
