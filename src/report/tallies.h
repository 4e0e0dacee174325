#pragma once

#include <string>
#include <vector>

#include "onnxquant/report/report.h"

/// Counts and phrases that the text and the HTML share.
namespace onnxquant {

struct Tally {
  std::string label;
  std::vector<std::string> nodes;
};

struct NodeTallies {
  int64_t layers = 0;
  int64_t quantized_layers = 0;
  /// By operator type, the largest first.
  std::vector<Tally> quantized;
  /// Layers with weights by their reason, the largest first.
  std::vector<Tally> float_layers;
};

NodeTallies tally_nodes(const std::vector<NodeOutcome>& nodes);

/// "27.4 dB", "identical", "not verified".
std::string sqnr_text(const OutputError& output);
std::string decibel_text(double sqnr_db);
/// Three significant digits.
std::string short_number(double value);
/// "simulated on 8 held-out samples".
std::string verification_text(const Report& report);

}  // namespace onnxquant
