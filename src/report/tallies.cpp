#include "tallies.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

void count(std::vector<Tally>& tallies, const std::string& label, const std::string& node) {
  auto found = std::ranges::find(tallies, label, &Tally::label);
  if (found == tallies.end()) found = tallies.insert(found, {label});
  found->nodes.push_back(node);
}

}  // namespace

NodeTallies tally_nodes(const std::vector<NodeOutcome>& nodes) {
  NodeTallies tallies;
  for (const NodeOutcome& node : nodes) {
    if (!node.has_weights) continue;
    ++tallies.layers;
    tallies.quantized_layers += node.quantized;
    count(node.quantized ? tallies.quantized : tallies.float_layers,
          node.quantized ? node.op_type : node.reason, node.node);
  }
  for (auto* list : {&tallies.quantized, &tallies.float_layers}) {
    std::ranges::stable_sort(*list, std::greater(), [](const Tally& t) { return t.nodes.size(); });
  }
  return tallies;
}

std::string decibel_text(double sqnr_db) {
  return sqnr_db >= 200 ? "identical" : cat(fixed(sqnr_db, 1), " dB");
}

std::string short_number(double value) {
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general, 3).ptr;
  return {digits.begin(), end};
}

std::string sqnr_text(const OutputError& output) {
  if (output.sqnr_db) return decibel_text(*output.sqnr_db);
  return output.is_judged_upstream ? "no figure" : "not verified";
}

std::string verification_text(const Report& report) {
  const Comparison& comparison = *report.comparison;
  const char* kind = report.command == "compare" ? "sample"
                     : comparison.held_out       ? "held-out sample"
                                                 : "calibration sample";
  return cat("simulated on ", counted(comparison.samples, kind));
}

}  // namespace onnxquant
