#include "symbols.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "onnxquant/support/limits.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

constexpr size_t kRememberedBroadcasts = 64;
constexpr size_t kMostBroadcastSizes = 16;

bool is_letter(unsigned char c) { return std::isalpha(c) || c >= 0x80; }

// Exporters write "?", "-1" or "None" to mean any size.
bool is_placeholder(std::string_view given) {
  const std::string name = lower_case(given);
  return std::ranges::none_of(name, is_letter) || name == "none" || name == "dynamic" ||
         name == "unk" || name == "unknown" || name == "any";
}

// A name that one input has on two axes is more often carelessness than a promise.
std::set<std::string> repeated_names(const Graph& graph) {
  std::set<std::string> repeated;
  for (const Value* input : graph.inputs()) {
    if (!input->declared.shape) continue;
    std::set<std::string> seen;
    for (const DeclaredDim& dim : *input->declared.shape) {
      if (!seen.insert(dim.name).second) repeated.insert(dim.name);
    }
  }
  return repeated;
}

// Whether a convolution's kernel would not fit if this axis of the input were empty.
bool must_be_filled(const Value& input, size_t axis) {
  return axis >= 2 && std::ranges::any_of(input.uses(), [&](const Use& use) {
           const Node& node = *use.node;
           const Tensor* weight = node.constant_input(1);
           if (!node.is("Conv") || use.index != 0 || &node.graph() != &input.graph() || !weight ||
               axis >= weight->shape().size()) {
             return false;
           }
           const auto* auto_pad = std::get_if<std::string>(node.attributes.find("auto_pad"));
           if (auto_pad && auto_pad->starts_with("SAME")) return false;
           const auto* pads = std::get_if<Shape>(node.attributes.find("pads"));
           const size_t spatial_rank = weight->shape().size() - 2;
           if (!pads || pads->size() != 2 * spatial_rank) return !pads;
           const Dim padding = Dim((*pads)[axis - 2]) + (*pads)[spatial_rank + axis - 2];
           return padding.upper_bound() < weight->shape()[axis];
         });
}

}  // namespace

void Symbols::type_inputs(const Graph& graph) {
  const std::set<std::string> repeated = repeated_names(graph);
  std::map<std::string, Dim> named;
  for (Value* input : graph.inputs()) {
    const DeclaredType& declared = input->declared;
    input->type = {.element = declared.element,
                   .is_sequence = declared.is_sequence,
                   .is_optional = declared.is_optional};
    if (!declared.shape || declared.shape->size() > limits::kRank) continue;
    Dims& shape = input->type.shape.emplace();
    for (const DeclaredDim& dim : *declared.shape) {
      const auto symbol = [&](std::string name) {
        return Dim::symbol({input_symbol_name(std::move(name)), DimSymbol::Source::kInput,
                            cat("axis ", shape.size(), " of the input ", quote(input->name())),
                            must_be_filled(*input, shape.size()) ? 1 : 0});
      };
      if (dim.size >= 0) {
        shape.emplace_back(*dim.size);
      } else if (is_placeholder(dim.name) || repeated.contains(dim.name) || declared.is_sequence) {
        shape.push_back(symbol(cat(input->name(), '_', shape.size())));
      } else {
        if (!named.contains(dim.name)) named.emplace(dim.name, symbol(dim.name));
        shape.push_back(named.at(dim.name));
      }
    }
  }
}

std::string Symbols::input_symbol_name(std::string wanted) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::ranges::replace_if(
      wanted, [&](unsigned char c) { return !std::isalpha(c) && !is_digit(c); }, '_');
  if (is_digit(wanted.front())) wanted.insert(0, "_");
  while (!input_names_.insert(wanted).second) wanted += cat('_', input_names_.size());
  return wanted;
}

Dim Symbols::add(const Node& origin, DimSymbol::Source source, int64_t lower_bound,
                 int64_t upper_bound) {
  if (lower_bound == upper_bound) return lower_bound;
  std::string name = cat('n', ++count_);
  while (input_names_.contains(name)) name = cat('n', ++count_);
  return Dim::symbol({std::move(name), source, origin.describe(), lower_bound,
                      std::max(lower_bound, upper_bound)});
}

Dim Symbols::broadcast(const Dim& a, const Dim& b, FunctionRef<Dim()> make) {
  Dims sizes;
  for (const Dim& dim : {a, b}) {
    const auto known = std::ranges::find(broadcasts_, dim, &Broadcast::symbol);
    for (const Dim& size : known == broadcasts_.end() ? Dims{dim} : known->sizes) {
      if (!std::ranges::count(sizes, size)) sizes.push_back(size);
    }
  }
  for (const Broadcast& known : broadcasts_) {
    if (std::ranges::is_permutation(known.sizes, sizes)) return known.symbol;
  }
  const Dim symbol = make();
  if (sizes.size() <= kMostBroadcastSizes) broadcasts_.push_front({std::move(sizes), symbol});
  if (broadcasts_.size() > kRememberedBroadcasts) broadcasts_.pop_back();
  return symbol;
}

}  // namespace onnxquant
