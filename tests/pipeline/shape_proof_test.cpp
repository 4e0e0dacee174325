// Holds inferred types against the executor's tensors, which unlike ONNX Runtime's can be watched
// inside subgraphs. ONNXQUANT_PROOF_MODELS names another folder of NAME/{model.onnx,calib}.

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>

#include "onnxquant/exec/executor.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/passes/prepare.h"
#include "onnxquant/samples/sample_source.h"
#include "onnxquant/shape/inference.h"

namespace onnxquant {
namespace {

namespace fs = std::filesystem;

class Prover : public Observer {
 public:
  explicit Prover(const Model& model) { find_new_symbols(model.graph()); }

  bool wants(const Value& /*value*/) const override { return true; }

  void on_value(const Value& value, Tensor& tensor) override {
    SCOPED_TRACE(value.name());
    // A symbol takes a new value on each trip of the loop that makes it.
    for (const DimSymbol* symbol : new_symbols_[&value]) bound_.erase(symbol);
    const Type& type = value.type;
    EXPECT_TRUE(type.element == DataType::kUndefined || type.element == tensor.type());
    if (type.shape) check(*type.shape, tensor.shape());
    if (type.contents) check(*type.contents, tensor.to_ints());
    values_in_subgraphs += value.graph().parent() != nullptr;
  }

  int64_t claims = 0;
  int64_t values_in_subgraphs = 0;

 private:
  void find_new_symbols(const Graph& graph) {
    for (const Value* input : graph.inputs()) find_new_symbols(input);
    for (const Node* node : graph.nodes()) {
      for (const Node::Subgraph& subgraph : node->subgraphs()) find_new_symbols(*subgraph.graph);
      for (const Value* output : node->outputs()) find_new_symbols(output);
    }
  }

  void find_new_symbols(const Value* value) {
    if (!value || value->type.is_sequence) return;
    for (const auto* dims : {&value->type.shape, &value->type.contents}) {
      for (const Dim& dim : dims->value_or(Dims{})) {
        for (const DimSymbol* symbol : dim.symbols()) {
          if (seen_.insert(symbol).second) new_symbols_[value].push_back(symbol);
        }
      }
    }
  }

  void check(const Dims& inferred, const std::vector<int64_t>& seen) {
    ASSERT_EQ(inferred.size(), seen.size());
    for (size_t i = 0; i < seen.size(); ++i) {
      const Dim& dim = inferred[i];
      if (dim.as_symbol()) bound_.emplace(dim.as_symbol(), seen[i]);
      const std::optional<int64_t> claimed = dim.evaluate([&](const DimSymbol& symbol) {
        return bound_.contains(&symbol) ? std::optional(bound_.at(&symbol)) : std::nullopt;
      });
      claims += claimed.has_value();
      EXPECT_EQ(claimed.value_or(seen[i]), seen[i]) << dim.to_string();
      EXPECT_GE(seen[i], dim.lower_bound()) << dim.to_string();
      EXPECT_LE(seen[i], dim.upper_bound()) << dim.to_string();
    }
  }

  std::set<const DimSymbol*> seen_;
  std::map<const Value*, std::vector<const DimSymbol*>> new_symbols_;
  std::map<const DimSymbol*, int64_t> bound_;
};

// Returns how many tensors it saw inside subgraphs.
int64_t prove(const Model& model, const fs::path& data) {
  const auto samples =
      open_samples({.path = data.string(), .limit = 4}, model, {.is_evidence = false}).source;
  const Executor executor(model);
  int64_t values_in_subgraphs = 0;
  for (size_t i = 0; i < samples->size(); ++i) {
    Prover prover(model);
    executor.run(samples->load(i), &prover);
    EXPECT_GT(prover.claims, 0);
    values_in_subgraphs += prover.values_in_subgraphs;
  }
  return values_in_subgraphs;
}

fs::path models_folder() {
  if (const char* other = std::getenv("ONNXQUANT_PROOF_MODELS")) return other;
  fs::path folder = fs::current_path();
  while (folder.has_relative_path() && !fs::exists(folder / "shared/cases")) {
    folder = folder.parent_path();
  }
  return folder / "shared/cases";
}

TEST(ShapeProof, HoldsOnEveryCaseAsLoadedAndAsPrepared) {
  const fs::path cases = models_folder();
  if (!fs::is_directory(cases)) GTEST_SKIP() << "../shared is not there";
  int64_t values_in_subgraphs = 0;
  for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(cases), {})) {
    const fs::path data = folder / (fs::exists(folder / "calib") ? "calib" : "eval");
    if (folder.filename().string().starts_with("bad-") || !fs::exists(data)) continue;
    SCOPED_TRACE(folder);
    const std::unique_ptr<Model> model = load_model((folder / "model.onnx").string());
    infer_shapes(*model);
    values_in_subgraphs += prove(*model, data);
    prepare(*model);
    values_in_subgraphs += prove(*model, data);
  }
  EXPECT_GT(values_in_subgraphs, 0);
}

}  // namespace
}  // namespace onnxquant
