// After an encoder's last attention every token is by itself, so five sixths of the last block's
// products can be for tokens that nothing reads. The plan keeps the ranges and weights that all
// tokens gave it. The first and the last row are also those of an axis that is broadcast, so no two
// lengths need be proved equal.
#include "onnxquant/quant/emit/picked_rows.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "onnxquant/pattern/layer.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/text.h"
#include "writer.h"

namespace onnxquant {
namespace {

struct Row {
  /// From the end, and never the last.
  int64_t axis = 0;
  /// 0 or -1.
  int64_t index = 0;

  friend auto operator<=>(const Row&, const Row&) = default;
};

int64_t rank_of(const Value& value) { return std::ssize(*value.type.shape); }

int64_t from_end(int64_t axis, const Value& value) {
  return axis < 0 ? axis : axis - rank_of(value);
}

bool has_rows(const Value* value, Row row) {
  return value && rank_of(*value) >= -row.axis && value->type.shape->end()[row.axis] != Dim(1);
}

std::optional<Row> gathered_row(const Node& node) {
  const Tensor* indices = node.constant_input(1);
  if (!indices || indices->size() != 1) return {};
  return Row{from_end(node.attributes.get_int("axis", 0), *node.input(0)), indices->to_ints()[0]};
}

std::optional<Row> sliced_row(const Node& node) {
  std::vector<std::vector<int64_t>> operands(4);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!node.input(i + 1)) continue;
    if (!node.constant_input(i + 1)) return {};
    operands[i] = node.constant_input(i + 1)->to_ints();
  }
  const auto& [starts, ends, axes, steps] =
      std::tie(operands[0], operands[1], operands[2], operands[3]);
  for (size_t i = 0; i < std::min(starts.size(), ends.size()); ++i) {
    const Row row{from_end(i < axes.size() ? axes[i] : static_cast<int64_t>(i), *node.input(0)),
                  starts[i]};
    const bool takes_one = row.index == 0 ? ends[i] == 1 : row.index == -1 && ends[i] >= INT32_MAX;
    const bool is_forward = i >= steps.size() || steps[i] == 1;
    if (takes_one && is_forward && row.axis < -1 && has_rows(node.input(0), row)) return row;
  }
  return {};
}

/// All that a Gather or a Slice reads of its data.
std::optional<Row> picked_row(const Node& node) {
  if (!is_one_of(node, {"Gather", "Slice"}) || !node.input(0) || !node.input(0)->type.shape)
    return {};
  const std::optional<Row> row = node.is("Gather") ? gathered_row(node) : sliced_row(node);
  const bool is_end = row && (row->index == 0 || row->index == -1);
  return is_end && row->axis < -1 && has_rows(node.input(0), *row) ? row : std::nullopt;
}

bool works_along_last_axis(const Node& node) {
  const auto is_last = [&](int64_t axis) { return from_end(axis, *node.input(0)) == -1; };
  if (node.is("ReduceMean")) {
    const std::vector<int64_t> axes = node.constant_input(1) ? node.constant_input(1)->to_ints()
                                                             : node.attributes.get_ints("axes");
    return axes.size() == 1 && is_last(axes[0]) && node.attributes.get_int("keepdims", 1);
  }
  const bool normalizes = is_one_of(node, {"LayerNormalization", "RMSNormalization", "Softmax"}) ||
                          node.qualified_type() == "com.microsoft::SkipLayerNormalization";
  return normalizes && is_last(node.attributes.get_int("axis", -1));
}

/// A Slice must not come between the model's own DequantizeLinear and its layer.
bool multiplies_rows(const Layer& layer) {
  return layer.is_plain_product() && !is_dequantized(layer.input);
}

/// Nor between a layer and the bias or clamp that is planned with it.
bool must_stay_whole(const Value* value) {
  const auto layer = value && value->producer() ? as_layer(*value->producer()) : std::nullopt;
  return value && (!value->type.shape || (layer && !multiplies_rows(*layer)));
}

/// Whether each row of its result comes from the same row of its operands.
bool treats_rows_alike(Node& node) {
  const auto is_used = [](const Value* value) { return value && !value->uses().empty(); };
  if (!node.input(0) || must_stay_whole(node.output()) ||
      std::ranges::any_of(node.inputs(), must_stay_whole) ||
      std::ranges::any_of(node.outputs() | std::views::drop(1), is_used)) {
    return false;
  }
  return as_layer(node) || is_elementwise(node) || works_along_last_axis(node);
}

class Narrowing {
 public:
  explicit Narrowing(Model& model) : model_(model) {
    for (Node* node : model.graph().nodes() | std::views::reverse) {
      if (!node->output() || node->output()->uses().empty()) continue;
      const std::vector<Use>& uses = node->output()->uses();
      const std::optional<Row> row = row_read_by(uses[0]);
      const auto reads_same = [&](const Use& use) { return row_read_by(use) == row; };
      if (row && std::ranges::all_of(uses, reads_same) && treats_rows_alike(*node) &&
          has_rows(node->output(), *row)) {
        rows_[node->id()] = *row;
      }
    }
  }

  bool has(NodeId node) const { return rows_.contains(node); }

  void apply(Plan& plan) {
    for (const auto& [id, row] : rows_) {
      Node& node = model_.node(id);
      for (int index = 0; index < std::ssize(node.inputs()); ++index) {
        Value* input = node.input(index);
        const bool is_narrow = input && input->producer() && has(input->producer()->id());
        const bool is_weight = index == 1 && is_one_of(node, {"MatMul", "Gemm"});
        if (!is_narrow && !is_weight && has_rows(input, row))
          node.set_input(index, &slice_of(*input, row));
      }
    }
    for (const auto& [id, row] : rows_) {
      Value& output = *model_.node(id).output();
      output.rename(cat(output.name(), "_row"));
      narrow_type(output, row);
    }
    for (size_t i = plan.pairs.size(); i-- > 0;) move_readers(plan, i);
  }

 private:
  std::optional<Row> row_read_by(const Use& use) const {
    if (has(use.node->id())) return rows_.at(use.node->id());
    return use.index == 0 ? picked_row(*use.node) : std::nullopt;
  }

  static void narrow_type(Value& value, Row row) {
    Dim& length = value.type.shape->end()[row.axis];
    length = min(length, 1);
    value.type.contents.reset();
    value.declared = {};
  }

  Value& slice_of(Value& value, Row row) {
    Value*& slice = slices_[{value.id(), row}];
    if (slice) return *slice;
    const Writer writer = Writer::after(value);
    const std::string name = cat(value.name(), "_row");
    const auto number = [&](std::string_view suffix, int64_t each) {
      return &writer.constant(cat(name, suffix), Tensor::vector(Shape{each}));
    };
    slice = &writer.add("Slice",
                        {&value, number("_start", row.index),
                         number("_end", row.index == 0 ? 1 : INT64_MAX), number("_axis", row.axis)},
                        name, value.type.element);
    slice->type = value.type;
    narrow_type(*slice, row);
    return *slice;
  }

  /// A reader that now reads a slice gets a pair there, with the same encoding.
  void move_readers(Plan& plan, size_t index) const {
    const Pair old = plan.pairs[index];
    plan.pairs[index].readers.clear();
    std::map<ValueId, size_t> pairs{{old.value, index}};
    for (const Reader& reader : old.readers) {
      const ValueId read =
          has(reader.node) ? model_.node(reader.node).input(reader.input)->id() : old.value;
      const auto [entry, is_new] = pairs.try_emplace(read, plan.pairs.size());
      if (is_new) {
        plan.pairs.push_back(
            {.value = read, .encoding = old.encoding, .multiplier = old.multiplier});
      }
      plan.pairs[entry->second].readers.push_back(reader);
      if (read == old.value) continue;
      NodePlan& planned = *std::ranges::find(plan.nodes, reader.node, &NodePlan::node);
      if (planned.input_pair >= 0) planned.input_pair = static_cast<int>(entry->second);
    }
  }

  Model& model_;
  /// The nodes that need compute only one row.
  std::map<NodeId, Row> rows_;
  std::map<std::pair<ValueId, Row>, Value*> slices_;
};

}  // namespace

int64_t compute_only_picked_rows(Model& model, Plan& plan) {
  if (plan.target->takes_whole_graphs) return 0;
  Narrowing narrowing(model);
  const int64_t layers = std::ranges::count_if(
      plan.layers(), [&](const NodePlan& layer) { return narrowing.has(layer.node); });
  if (layers > 0) narrowing.apply(plan);
  return layers;
}

}  // namespace onnxquant
