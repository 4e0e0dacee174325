// Changes a model's graph rather than its bytes, of which most changes only break the encoding.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "onnxquant/io/model_file.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/support/mapped_file.h"
#include "target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace onnxquant {

class ModelMutator {
 public:
  ModelMutator(Model& model, unsigned seed) : model_(model), random_(seed) {}

  void mutate() {
    std::vector<Node*> nodes;
    model_.graph().for_each_node([&](Node& node) { nodes.push_back(&node); });
    if (nodes.empty()) return;
    constexpr std::array kChanges{&ModelMutator::retype,        &ModelMutator::rewire,
                                  &ModelMutator::insert_before, &ModelMutator::expose,
                                  &ModelMutator::set_attribute, &ModelMutator::change_operand};
    (this->*pick(kChanges))(*pick(nodes));
  }

 private:
  template <class List>
  typename List::value_type pick(const List& list) {
    return list[random_() % list.size()];
  }

  int64_t number() {
    return pick(
        std::to_array<int64_t>({-2, -1, 0, 0, 1, 1, 1, 2, 2, 3, 4, 1 << 20, INT64_MAX, INT64_MIN}));
  }

  float real() {
    return pick(std::array{0.0F, 1.0F, -1.0F, 0.5F, 6.0F, 1e-40F, 3e38F, -HUGE_VALF, NAN});
  }

  /// Half the time, one that quantization sees through.
  const Operator& any_operator() {
    static const std::vector<const Operator*> all = all_operators();
    const Operator* op = pick(all);
    for (const bool needs_role = random_() % 2; needs_role && op->role == Role::kFloatOnly;)
      op = pick(all);
    return *op;
  }

  /// One that the node can read, or null.
  Value* any_value(const Node& node) {
    std::vector<Value*> values = model_.graph().constants();
    values.insert(values.end(), node.graph().inputs().begin(), node.graph().inputs().end());
    for (const Node* earlier : node.graph().nodes()) {
      if (earlier == &node) break;
      values.insert(values.end(), earlier->outputs().begin(), earlier->outputs().end());
    }
    values.push_back(nullptr);
    return pick(values);
  }

  void retype(Node& node) {
    const Operator& op = any_operator();
    node.op_type = op.op_type;
    node.domain = op.domain;
  }

  void rewire(Node& node) {
    node.set_input(random_() % (node.inputs().size() + 1), any_value(node));
  }

  void insert_before(Node& node) {
    Value& value = node.graph().add_op("", {node.input(0), any_value(node)}, "new", &node);
    retype(*value.producer());
    node.set_input(0, &value);
  }

  void expose(Node& node) {
    if (random_() % 4 == 0) node.add_output("extra");
    if (node.output() && !node.graph().parent())
      node.graph().add_output(*node.output(), {node.output()->name()});
  }

  void set_attribute(Node& node) {
    const auto& entries = node.attributes.entries();
    constexpr std::array kNames{"axis", "group", "transA", "transB", "ceil_mode", "keepdims"};
    constexpr std::array kLists{"strides", "pads", "dilations", "kernel_shape", "perm", "axes"};
    const std::string own = entries.empty() ? "axis" : pick(entries).first;
    const bool changes_own = random_() % 2;
    std::vector<int64_t> list(random_() % 5);
    std::ranges::generate(list, [&] { return number(); });
    switch (random_() % 3) {
      case 0:
        return node.attributes.set(changes_own ? own : pick(kNames), number());
      case 1:
        return node.attributes.set(changes_own ? own : pick(kLists), list);
      default:
        return node.attributes.set(pick(std::array{"alpha", "beta"}), real());
    }
  }

  void change_operand(Node& node) {
    Value* value = node.inputs().empty() ? nullptr : pick(node.inputs());
    if (value && value->constant()) {
      value->set_constant(changed(*value->constant()));
    } else if (value && value->declared.shape && !value->declared.shape->empty()) {
      (*value->declared.shape)[random_() % value->declared.shape->size()].size = random_() % 5;
    }
  }

  Tensor changed(const Tensor& tensor) {
    Shape shape = tensor.shape();
    const auto how = random_() % 6;
    if (how == 0) shape.insert(shape.begin() + random_() % (shape.size() + 1), 1);
    if (how == 1 && !shape.empty()) shape.erase(shape.begin() + random_() % shape.size());
    if (how == 2 && !shape.empty()) shape[random_() % shape.size()] = random_() % 5;
    std::vector<float> values = tensor.to_floats();
    values.resize(element_count(shape), 1);
    if (how == 3) std::ranges::fill(values, real());
    if (how == 4 && !values.empty()) values[random_() % values.size()] = real();
    const auto type = how == 5 ? static_cast<DataType>(1 + random_() % 16) : tensor.type();
    return Tensor::of(shape, values).cast(type);
  }

  Model& model_;
  std::mt19937 random_;
};

/// The body of an LLVMFuzzerCustomMutator. A quarter of the changes are libFuzzer's own.
inline size_t mutate_model(uint8_t* data, size_t size, size_t most, unsigned seed) {
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  try {
    const auto model = load_model(file_of("parent.onnx", {reinterpret_cast<char*>(data), size}));
    ModelMutator(*model, seed).mutate();
    const std::string path = file_of("child.onnx", "");
    if (save_model(*model, path) > most) return LLVMFuzzerMutate(data, size, most);
    return std::ranges::copy(MappedFile(path).bytes(), data).out - data;
  } catch (const Error&) {
    return LLVMFuzzerMutate(data, size, most);
  }
}

}  // namespace onnxquant
