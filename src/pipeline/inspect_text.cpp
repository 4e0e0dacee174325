#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "inspection.h"
#include "onnxquant/support/terminal.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

constexpr size_t kMostRows = 20;
constexpr size_t kWidestColumn = 48;

using Row = std::array<std::string, 3>;

std::string section(std::string_view title, std::vector<Row> rows, size_t most = SIZE_MAX) {
  if (rows.empty()) return "";
  // Before the columns are measured.
  for (Row& row : rows) std::ranges::transform(row, row.begin(), printable);
  const std::span shown = std::span(rows).first(std::min(rows.size(), most));
  std::array<size_t, 3> widths{};
  for (const Row& row : shown) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].size() <= kWidestColumn) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text = cat(title, '\n');
  for (const Row& row : shown) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += cat("  ", row[i], std::string(widths[i] - std::min(widths[i], row[i].size()), ' '));
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  if (rows.size() > most) text += cat("  and ", rows.size() - most, " more, which --all lists\n");
  return text + '\n';
}

std::string list_text(const Dims& dims) {
  std::string text;
  for (const Dim& dim : dims) text += cat(text.empty() ? "" : ", ", dim.to_string());
  return cat('[', text, ']');
}

Row value_row(const std::string& name, const Type& type) {
  return {name,
          cat(type.is_optional ? "optional " : "", type.is_sequence ? "sequence of " : "",
              type.element),
          cat(type.shape ? list_text(*type.shape) : "unknown rank",
              type.contents ? " = " + list_text(*type.contents) : "")};
}

Row symbol_row(const DimSymbol& symbol) {
  const bool has_lower = symbol.lower_bound != kNoLowerBound;
  std::string bounds = has_lower ? cat(symbol.lower_bound, " or more") : "any";
  if (symbol.upper_bound != kNoUpperBound) {
    bounds = cat(has_lower ? cat(symbol.lower_bound) : "up", " to ", symbol.upper_bound);
  }
  constexpr std::array kCauses{"", "depends on the data at ", "made by the unknown ",
                               "not inferred at "};
  return {symbol.name, bounds, cat(kCauses[static_cast<size_t>(symbol.source)], symbol.origin)};
}

// The open sizes, and the nodes at which a rank is lost.
std::vector<Row> unknown_rows(const Inspection& inspection, bool with_contents) {
  std::set<const DimSymbol*> in_shapes;
  std::vector<Row> lost_ranks;
  const auto is_unranked = [](const Value* value) { return value && !value->type.shape; };
  for (const Value* value : inspection.values) {
    for (const Dim& dim : value->type.shape.value_or(Dims{})) {
      for (const DimSymbol* symbol : dim.symbols()) in_shapes.insert(symbol);
    }
    const Node* node = value->producer();
    if (is_unranked(value) && !value->type.is_sequence && node &&
        std::ranges::none_of(node->inputs(), is_unranked)) {
      lost_ranks.push_back(
          {"rank", "", cat("of ", quote(value->name()), ", from ", node->describe())});
    }
  }
  std::vector<Row> rows;
  for (const DimSymbol* symbol : inspection.symbols) {
    if (with_contents || symbol->source == DimSymbol::Source::kInput ||
        in_shapes.contains(symbol)) {
      rows.push_back(symbol_row(*symbol));
    }
  }
  rows.insert(rows.end(), lost_ranks.begin(), lost_ranks.end());
  return rows;
}

bool follows_from_inputs(const Value* value) {
  return value->type.shape && std::ranges::all_of(*value->type.shape, [](const Dim& dim) {
           return std::ranges::all_of(dim.symbols(), [](const DimSymbol* symbol) {
             return symbol->source == DimSymbol::Source::kInput;
           });
         });
}

std::string closing_lines(const Inspection& inspection) {
  int64_t nodes = 0;
  std::vector<std::string> operators;
  for (const auto& [name, count] : inspection.operators) {
    nodes += count;
    operators.push_back(cat(count, ' ', printable(name)));
  }
  return cat(counted(nodes, "node"), operators.empty() ? "" : ": ", join(operators, 6), '\n',
             std::ranges::count_if(inspection.values, follows_from_inputs), " of ",
             inspection.values.size(), " shapes follow from the inputs' shapes.\n",
             inspection.unsupported.empty()
                 ? "The executor has every operator.\n"
                 : "What depends on a node that cannot run stays float, unless the samples supply "
                   "that node's outputs.\n");
}

}  // namespace

std::string inspection_text(const Inspection& inspection, bool all_values) {
  const Graph& graph = inspection.model.graph();
  std::vector<Row> inputs;
  std::vector<Row> outputs;
  std::vector<Row> values;
  std::vector<Row> unsupported;
  for (const Value* input : graph.inputs()) inputs.push_back(value_row(input->name(), input->type));
  outputs.reserve(graph.outputs().size());
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    outputs.push_back(value_row(graph.output_slots[i].name, graph.outputs()[i]->type));
  }
  for (const Value* value : inspection.values) {
    if (all_values) values.push_back(value_row(value->name(), value->type));
  }
  unsupported.reserve(inspection.unsupported.size());
  for (const Node* node : inspection.unsupported) {
    unsupported.push_back({node->qualified_type(), node->describe()});
  }
  const size_t most = all_values ? SIZE_MAX : kMostRows;
  return cat(section("Inputs", inputs, most), section("Outputs", outputs, most),
             section("Tensors", values),
             section("Unknowns", unknown_rows(inspection, all_values), most),
             section("Cannot run", unsupported, most), closing_lines(inspection));
}

}  // namespace onnxquant
