#include <algorithm>

#include "onnxquant/support/text.h"
#include "rewrites.h"

namespace onnxquant {
namespace {

/// Exporters repeat a small constant for each of its uses, so those are compared by value.
constexpr size_t kLargestComparedBytes = 256;

/// Builds a string that is equal only for nodes that compute the same. Every part says its length.
struct KeyWriter {
  std::string key;

  void operator()(std::string_view bytes) { key += cat(bytes.size(), ':', bytes); }
  void operator()(const std::string& text) { (*this)(std::string_view(text)); }
  void operator()(int64_t number) { key += cat(number, ','); }
  void operator()(float number) { (*this)(int64_t{std::bit_cast<int32_t>(number)}); }
  void operator()(const OpaqueAttribute& attribute) { (*this)(attribute.bytes); }
  void operator()(const Tensor& tensor) {
    (*this)(static_cast<int64_t>(tensor.type()));
    (*this)(tensor.shape());
    tensor.type() == DataType::kString ? (*this)(tensor.strings()) : (*this)(tensor.bytes());
  }
  template <class T>
  void operator()(const std::vector<T>& list) {
    (*this)(static_cast<int64_t>(list.size()));
    for (const T& element : list) (*this)(element);
  }
};

std::string key_of(const Node& node) {
  KeyWriter write;
  write(node.domain);
  write(node.op_type);
  for (const Value* value : node.outputs()) write.key += value ? 'o' : '-';
  for (const Value* value : node.inputs()) {
    const Tensor* tensor = value ? value->constant() : nullptr;
    const bool is_small = tensor && tensor->type() != DataType::kString &&
                          tensor->bytes().size() <= kLargestComparedBytes;
    write.key += is_small ? 'c' : 'v';
    is_small ? write(*tensor) : write(int64_t{value ? value->id() : -1});
  }
  for (const auto& [name, attribute] : node.attributes.entries()) {
    write(name);
    write(static_cast<int64_t>(attribute.index()));
    std::visit(write, attribute);
  }
  return std::move(write.key);
}

}  // namespace

void merge_folded_weights(Graph& graph, ValueId first_folded) {
  const auto is_layer = [](const Use& use) {
    return use.node->is("MatMul") || use.node->is("DequantizeLinear");
  };
  std::unordered_map<std::string_view, Value*> first_with_start;
  for (Value* value : graph.constants()) {
    const std::string_view bytes = value->constant()->bytes();
    if (value->id() < first_folded || bytes.size() <= kLargestComparedBytes ||
        !std::ranges::all_of(value->uses(), is_layer)) {
      continue;
    }
    Value* first =
        first_with_start.try_emplace(bytes.substr(0, kLargestComparedBytes), value).first->second;
    if (first != value && identical(*first->constant(), *value->constant())) {
      value->replace_uses_with(*first);
    }
  }
}

bool CommonNodes::merge(Node& node) {
  if (!is_pure(node)) return false;
  Node*& first = first_with_key_[key_of(node)];
  if (!first || !node.graph().contains(*first)) {
    first = &node;
    return false;
  }
  const auto is_returned = [](const Value* value) { return value && value->is_graph_output(); };
  if (std::ranges::any_of(node.outputs(), is_returned)) return false;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i)) node.output(i)->replace_uses_with(*first->output(i));
  }
  remove_with_inputs(node);
  return true;
}

}  // namespace onnxquant
