#include "onnxquant/quant/plan/target.h"

#include <algorithm>

#include "onnxquant/quant/plan/kernel_costs.h"

namespace onnxquant {
namespace {

void choose(std::optional<Format>& format, std::optional<DataType> type,
            const std::vector<Format>& choices) {
  if (format && type) format = *std::ranges::find(choices, *type, &Format::type);
}

bool fits(const OpRule& rule, Node& node, Mode mode) {
  return rule.scheme.mode == mode && node.domain.empty() &&
         std::ranges::count(rule.op_types, node.op_type) > 0 &&
         (!rule.accepts || rule.accepts(node));
}

/// Keeps the schemes that pass the test, if any does.
void prefer(std::vector<Scheme>& schemes, FunctionRef<bool(const Scheme&)> test) {
  if (std::ranges::any_of(schemes, test))
    std::erase_if(schemes, [&](const Scheme& scheme) { return !test(scheme); });
}

}  // namespace

bool is_for_arm(const QuantOptions& options) {
  return options.costs && options.costs->cpu.kind.code == kArmCpu.code;
}

bool wants_float8(const QuantOptions& options) {
  return options.activations == kFloat8Activations.type || options.weights == kFloat8Weights.type;
}

std::span<const Costs> Target::costs_for(const QuantOptions& options) const {
  return options.costs ? std::span(&options.costs, 1) : std::span(costs);
}

bool Target::has_mode(Mode mode) const {
  return std::ranges::any_of(rules, [&](const OpRule& rule) { return rule.scheme.mode == mode; });
}

std::optional<Scheme> Target::scheme_for(Node& node, Mode mode, const QuantOptions& options) const {
  const auto rule = std::ranges::find_if(rules, [&](const OpRule& each) {
    return each.scheme.is_float8() == wants_float8(options) && fits(each, node, mode);
  });
  if (rule == rules.end()) return {};
  Scheme scheme = rule->scheme;
  if (mode == Mode::kBlocks) return scheme;
  if (mode == Mode::kStatic) {
    choose(scheme.input, options.activations, activations);
    choose(scheme.output, options.activations, activations);
  }
  // Where the arithmetic is float, the weights' sign changes nothing.
  if (mode != Mode::kWeightsOnly) choose(scheme.weight, options.weights, weights);
  if (scheme.weight && options.reduce_range) scheme.weight->spare_bits = 1;
  // Kernels for two unsigned operands widen them first.
  if (scheme.weight && !scheme.weight->is_signed()) scheme.saturation = Saturation::kNone;
  if (scheme.saturation != Saturation::kNone && is_for_arm(options))
    scheme.saturation = Saturation::kIgnored;
  return scheme;
}

std::vector<Scheme> Target::schemes_for(Node& node, const QuantOptions& options) const {
  std::vector<Scheme> schemes;
  for (const OpRule& rule : rules) {
    if (fits(rule, node, Mode::kStatic) && (options.activations || !rule.is_on_request))
      schemes.push_back(rule.scheme);
  }
  // An operator that lacks the type gets the nearest that it has.
  const Format asked{options.activations.value_or(activations[0].type)};
  if (options.activations)
    prefer(schemes, [&](const Scheme& each) { return each.input->bits() == asked.bits(); });
  prefer(schemes, [&](const Scheme& each) { return each.input->is_signed() == asked.is_signed(); });
  if (options.weights) {
    const bool is_fine = Format{*options.weights}.is_fine();
    prefer(schemes,
           [&](const Scheme& each) { return each.weight && each.weight->is_fine() == is_fine; });
  }
  for (Scheme& scheme : schemes) {
    if (!scheme.weight || scheme.weight->is_fine()) continue;
    if (options.weights && !Format{*options.weights}.is_fine())
      scheme.weight->type = *options.weights;
    if (options.reduce_range) scheme.weight->spare_bits = 1;
  }
  return schemes;
}

}  // namespace onnxquant
