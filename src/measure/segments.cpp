#include "segments.h"

#include <algorithm>
#include <optional>

#include "onnxquant/measure/quantized_layers.h"
#include "onnxquant/measure/trace.h"
#include "onnxquant/ops/operator.h"

namespace onnxquant {
namespace {

constexpr size_t kMostNodes = 64;

const Node* only_user_if(const Value& value, std::string_view op_type) {
  const Node* user = value.only_user();
  return user && user->op_type == op_type ? user : nullptr;
}

class SegmentFinder {
 public:
  explicit SegmentFinder(const Model& reference)
      : reference_(reference), outputs_(output_positions(reference.graph())) {}

  std::optional<Segment> find(const Node& layer) const {
    Segment segment{&layer};
    segment.output = find_end(layer);
    if (!segment.output.quantized) return std::nullopt;
    const Node* last = segment.output.quantized->producer();
    std::vector<const Node*> inner = chain_to(layer, *last);
    if (!gather(*last, inner, segment, 0)) return std::nullopt;
    segment.input_quantizer = quantizer_before(layer.input(0));
    return segment;
  }

 private:
  const Value* twin_of(const Value& value) const {
    const auto slot = outputs_.find(value.name());
    const Value* twin = slot == outputs_.end() ? reference_.find_value(value.name())
                                               : reference_.graph().outputs()[slot->second];
    return twin && !twin->constant() ? twin : nullptr;
  }

  static const Node* next_of(const Value& value) {
    for (const Use& use : value.uses()) {
      if (!use.node->is_sink() && role_of(*use.node) != Role::kReadsShape) return use.node;
    }
    return nullptr;
  }

  SharedValue find_end(const Node& layer) const {
    const Value* value = layer.output();
    for (size_t step = 0; value && step < kMostNodes; ++step) {
      const Value* twin = twin_of(*value);
      const Node* user = value->only_user();
      // A runtime applies the clamp before it rounds, so the layer ends after both.
      const bool is_clamped =
          user && role_of(*user) == Role::kClamps && user->output() && twin_of(*user->output());
      if (twin && !is_clamped) return {twin, after_pair(*value)};
      const Node* next = next_of(*value);
      value = next ? next->output() : nullptr;
    }
    return {};
  }

  static const Value* after_pair(const Value& value) {
    const Node* quantize = only_user_if(value, "QuantizeLinear");
    const Node* next = quantize && quantize->output() ? next_of(*quantize->output()) : nullptr;
    return next && next->op_type == "DequantizeLinear" && next->output() ? next->output() : &value;
  }

  static std::vector<const Node*> chain_to(const Node& first, const Node& last) {
    std::vector<const Node*> chain{&first};
    while (chain.back() != &last) chain.push_back(next_of(*chain.back()->output()));
    return chain;
  }

  /// Adds `node` after what it needs. The chain's nodes are run even if their names are shared.
  bool gather(const Node& node, const std::vector<const Node*>& chain, Segment& segment,
              size_t depth) const {
    if (std::ranges::count(segment.nodes, &node)) return true;
    if (depth + segment.nodes.size() > kMostNodes || !node.subgraphs().empty()) return false;
    for (const Value* input : node.inputs()) {
      if (!input || input->constant()) continue;
      const Value* twin = std::ranges::count(chain, input->producer()) ? nullptr : twin_of(*input);
      if (twin) {
        segment.inputs.push_back({twin, input});
      } else if (!input->producer() || !gather(*input->producer(), chain, segment, depth + 1)) {
        return false;
      }
    }
    segment.nodes.push_back(&node);
    return true;
  }

  static const Node* quantizer_before(const Value* value) {
    for (; value && value->producer(); value = value->producer()->input(0)) {
      const Node* node = value->producer();
      if (node->op_type == "QuantizeLinear") return node;
      if (node->op_type != "DequantizeLinear" && role_of(*node) != Role::kMovesValues) break;
    }
    return nullptr;
  }

  const Model& reference_;
  std::map<std::string_view, size_t> outputs_;
};

}  // namespace

std::vector<Segment> find_segments(const Model& reference, const Model& quantized) {
  const SegmentFinder finder(reference);
  std::vector<Segment> segments;
  quantized.graph().for_each_node([&](const Node& node) {
    if (!is_quantized_layer(node)) return;
    if (std::optional<Segment> segment = finder.find(node)) segments.push_back(std::move(*segment));
  });
  return segments;
}

}  // namespace onnxquant
