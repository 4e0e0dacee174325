#include "onnxquant/quant/targets/targets.h"

#include <algorithm>

#include "definitions.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

void require_type(const Target& target, std::optional<DataType> type,
                  const std::vector<Format>& allowed, std::string_view flag) {
  if (!type || std::ranges::count(allowed, *type, &Format::type) > 0) return;
  std::vector<std::string> names;
  names.reserve(allowed.size());
  for (const Format& each : allowed) names.emplace_back(type_name(each.type));
  fail<UsageError>(target.name, " cannot load ", flag, ' ', *type, "; it takes ", join(names));
}

}  // namespace

std::span<const Target> all_targets() {
  static const std::vector<Target> kTargets{onnxruntime_target(), openvino_target(),
                                            tensorrt_target()};
  return kTargets;
}

const Target& target_for(const QuantOptions& options) {
  const std::span<const Target> targets = all_targets();
  const auto target = std::ranges::find(targets, options.target, &Target::name);
  if (target == targets.end()) {
    std::vector<std::string> names;
    names.reserve(targets.size());
    for (const Target& each : targets) names.emplace_back(each.name);
    fail<UsageError>("there is no target ", quote(options.target), "; choose from ", join(names));
  }
  require_type(*target, options.activations, target->activations, "--activations");
  require_type(*target, options.weights, target->weights, "--weights");
  require<UsageError>(options.activations != DataType::kInt8 || options.weights != DataType::kUint8,
                      target->name, " has no kernels for int8 activations with uint8 weights; ",
                      "leave out --activations or --weights");
  require<UsageError>(options.float_type != DataType::kFloat16 || target->computes_in_half,
                      target->name, " has no integer kernels for a float16 graph; ",
                      "leave out --float-type, or add --target tensorrt");
  return *target;
}

}  // namespace onnxquant
