#include "onnxquant/quant/target.h"

#include <algorithm>

#include "fitted_costs.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

CostTable table(std::span<const KernelCost> rows) { return {rows.data(), rows.size()}; }

void require_type(const Target& target, std::optional<DataType> type,
                  const std::vector<DataType>& allowed, std::string_view flag) {
  if (!type || std::ranges::count(allowed, *type) > 0) return;
  std::vector<std::string> names;
  names.reserve(allowed.size());
  for (const DataType each : allowed) names.emplace_back(type_name(each));
  fail<UsageError>(target.name, " cannot load ", flag, ' ', *type, "; it takes ", join(names));
}

}  // namespace

bool Target::runs_as_integer(std::string_view op_type) const {
  return std::ranges::find(integer_operators, op_type) != integer_operators.end();
}

std::span<const Target> all_targets() {
  using enum DataType;
  static const std::vector<Target> kTargets = {
      {.name = "onnxruntime",
       .activation_types = {kUint8, kInt8},
       .weight_types = {kInt8, kUint8},
       .bias_type = kInt32,
       .pairing = Pairing::kContinuous,
       .integer_operators = {"Conv",      "Gemm",        "MatMul",      "Add",
                             "Mul",       "Concat",      "Sigmoid",     "HardSigmoid",
                             "LeakyRelu", "MaxPool",     "AveragePool", "GlobalAveragePool",
                             "Resize",    "Reshape",     "Flatten",     "Squeeze",
                             "Unsqueeze", "Transpose",   "Gather",      "Slice",
                             "Split",     "DepthToSpace"},
       .needs_output_pair = true,
       .runs_dynamic = true,
       .costs = {table(kOnnxRuntimeAvx2), table(kOnnxRuntimeVnni)}},
      {.name = "openvino",
       .activation_types = {kUint8, kInt8},
       .weight_types = {kInt8},
       .pairing = Pairing::kPerTap,
       .integer_operators = {"Conv", "ConvTranspose", "Gemm", "MatMul"},
       .fuses_residual_add = true,
       .has_slow_hard_sigmoid = true,
       .costs = {table(kOpenVinoAvx2), table(kOpenVinoVnni)}},
      {.name = "tensorrt",
       .activation_types = {kInt8},
       .weight_types = {kInt8},
       .symmetric = true,
       .integer_operators = {"Conv", "ConvTranspose", "Gemm", "MatMul"},
       .fuses_residual_add = true,
       .loads_stored_weights = false,
       .computes_in_half = true},
  };
  return kTargets;
}

const Target& target_for(const QuantOptions& options) {
  const auto targets = all_targets();
  const auto target = std::ranges::find(targets, options.target, &Target::name);
  if (target == targets.end()) {
    std::vector<std::string> names;
    for (const Target& each : targets) names.emplace_back(each.name);
    fail<UsageError>("there is no target ", quote(options.target), "; choose from ", join(names));
  }
  require_type(*target, options.activations, target->activation_types, "--activations");
  require_type(*target, options.weights, target->weight_types, "--weights");
  require_type(*target, options.float_type, {DataType::kFloat, DataType::kFloat16}, "--float-type");
  require<UsageError>(options.activations != DataType::kInt8 || options.weights != DataType::kUint8,
                      target->name, " has no kernels for int8 activations with uint8 weights; ",
                      "leave out --activations or --weights");
  require<UsageError>(options.float_type != DataType::kFloat16 || target->computes_in_half,
                      target->name, " has no integer kernels for a float16 graph; ",
                      "leave out --float-type, or add --target tensorrt");
  return *target;
}

}  // namespace onnxquant
