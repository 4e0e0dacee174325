// What the command line cannot reach. tests/python judges whole files with onnx and ONNX Runtime.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "onnxquant/io/datum_file.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/io/opsets.h"
#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/mapped_file.h"
#include "testing/expectations.h"
#include "testing/scratch_folder.h"

namespace onnxquant {
namespace {

using namespace std::string_view_literals;

std::unique_ptr<Model> one_node(std::string_view op_type, int opset, Attributes attributes = {}) {
  auto model = std::make_unique<Model>();
  model->opsets[""] = opset;
  Graph& graph = model->graph();
  Value& x = graph.add_input("x");
  x.declared = {DataType::kFloat, {{{2}, {std::nullopt, "n"}}}};
  graph.add_output(graph.add_op(op_type, {&x}, "y", nullptr, std::move(attributes)),
                   {"y", x.declared});
  return model;
}

Node& first_node(const Model& model) { return *model.graph().nodes().front(); }

TEST(ModelFile, RefusesEveryTruncationAndSurvivesCorruption) {
  const ScratchFolder folder;
  const auto model = one_node("Softmax", 11, {{"axis", int64_t{0}}});
  model->graph().add_constant("w", Tensor::vector<float>({1, 2, 3}));
  save_model(*model, folder / "whole.onnx");
  const std::string bytes(MappedFile(folder / "whole.onnx").bytes());
  const auto load = [&](std::string_view contents) {
    write_file(folder / "bad.onnx", contents);
    load_model(folder / "bad.onnx");
  };
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(fails_with("bad.onnx", [&] { load(bytes.substr(0, size)); })) << size;
  }
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string changed = bytes;
    changed[random() % bytes.size()] = static_cast<char>(random());
    try {
      load(changed);
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("bad.onnx"), std::string::npos);
    }
  }
}

TEST(ModelFile, AnOutputKeepsItsNameWhenAnotherValueIsReturned) {
  const ScratchFolder folder;
  const auto model = one_node("Relu", 13);
  Graph& graph = model->graph();
  graph.sink().set_input(0, &graph.add_op("Neg", {graph.outputs()[0]}, "negated"));
  save_model(*model, folder / "m.onnx");
  const auto loaded = load_model(folder / "m.onnx");
  EXPECT_EQ(loaded->graph().nodes().size(), 2);
  EXPECT_EQ(loaded->graph().output_slots[0].name, "y");
  EXPECT_TRUE(loaded->find_value("y")->producer()->is("Neg"));
}

TEST(ModelFile, AChangedDeclarationIsSaved) {
  const ScratchFolder folder;
  save_model(*one_node("Relu", 13), folder / "a.onnx");
  const auto model = load_model(folder / "a.onnx");
  model->graph().inputs()[0]->declared.element = DataType::kFloat16;
  save_model(*model, folder / "b.onnx");
  const DeclaredType declared = load_model(folder / "b.onnx")->graph().inputs()[0]->declared;
  EXPECT_EQ(declared.element, DataType::kFloat16);
  EXPECT_EQ(declared.shape->at(1).name, "n");
}

TEST(SourceHash, IsTheChainedXxh3OfTheFiles) {
  const ScratchFolder folder;
  Model model;
  model.source_files = {folder / "a", folder / "b"};
  write_file(folder / "a", "model");
  write_file(folder / "b", std::string(5 << 20, 'w'));
  EXPECT_EQ(source_hash(model), "d4a94fb3ee3f4a5a");  // from Python's xxhash
  EXPECT_EQ(source_bytes(model), 5 + (5 << 20));
}

TEST(DatumFile, ReadsTensorsSequencesAndOptionals) {
  const ScratchFolder folder;
  const std::string tensor("\x08\x02\x10\x07\x3a\x02\x05\x06\x42\x01t"sv);  // t = int64 [5, 6]
  const std::string held = "\x0a\x01s\x10\x01\x1a\x0b" + tensor;
  const auto load = [&](std::string_view bytes, const DeclaredType& type) {
    write_file(folder / "input_0.pb", bytes);
    return load_datum(folder / "input_0.pb", type);
  };
  EXPECT_EQ(load(tensor, {}).name, "t");
  EXPECT_EQ(load(tensor, {}).datum.tensor().to_ints(), Shape({5, 6}));
  EXPECT_EQ(load(held, {.is_sequence = true}).datum.sequence().size(), 1);
  EXPECT_TRUE(load(held, {.is_optional = true}).datum.is_tensor());
  EXPECT_TRUE(load("\x0a\x01s", {.is_optional = true}).datum.is_none());
  EXPECT_TRUE(fails_with("input_0.pb", [&] { load(tensor.substr(0, 6), {}); }));
}

TEST(Opsets, RaisingKeepsIds) {
  const auto model = one_node("ReduceMean", 13, {{"axes", Shape{1}}});
  const Node& node = first_node(*model);
  raise_opset(*model, 21);
  EXPECT_EQ(&first_node(*model), &node);
  EXPECT_EQ(node.constant_input(1)->to_ints(), Shape{1});
  raise_opset(*model, 19);
  EXPECT_EQ(model->opset(), 21);
}

TEST(Opsets, AFunctionBodyGetsTheDefaultAttributes) {
  const auto model = one_node("LeakyRelu", 18);
  const std::vector<Type> types{{DataType::kFloat}};
  const auto body = expand_function(first_node(*model), types);
  ASSERT_TRUE(body);
  EXPECT_TRUE(std::ranges::any_of(body->graph().constants(), [](const Value* value) {
    return identical(*value->constant(), Tensor::scalar(0.01F));
  }));
  EXPECT_FALSE(expand_function(first_node(*one_node("Neg", 18)), types));
}

TEST(Opsets, ALaterVersionIsKnownUntilItUsesSomethingNew) {
  const int later = newest_known_opset() + 1;
  EXPECT_TRUE(fits_known_schema(first_node(*one_node("Elu", later, {{"alpha", 2.0F}}))));
  EXPECT_FALSE(fits_known_schema(first_node(*one_node("Elu", later, {{"beta", 2.0F}}))));
}

}  // namespace
}  // namespace onnxquant
