// Internal header: not installed, and free to change.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "onnxquant/ir/datum.h"
#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Sees one run as it happens, on the thread that called run(). In a Loop or Scan body it is
/// called on every trip.
class Observer {
 public:
  virtual ~Observer() = default;
  /// Values that nobody wants may be fused away.
  virtual bool wants(const Value& value) const = 0;
  /// Called on each wanted tensor as it is fed or produced. Assigning another tensor changes what
  /// later nodes read; its bytes may be shared, so write in place only if it is exclusive.
  virtual void on_value(const Value& value, Tensor& tensor) = 0;
  /// A wanted value that cannot be computed, because it depends on a node that cannot run.
  virtual void on_unavailable(const Value& /*value*/) {}
  /// Such a node, each time that it is reached.
  virtual void on_unsupported(const Node& /*node*/, std::string_view /*reason*/) {}

  virtual bool wants_inputs(const Node& /*node*/) const { return false; }
  /// Called before such a node runs. Assigning to an input, a weight too, affects only this node.
  virtual void on_inputs(const Node& /*node*/, std::span<Datum> /*inputs*/) {}
};

struct ExecutorOptions {
  /// Values of the main graph to return in place of its outputs. Only what they need is run.
  std::optional<std::vector<const Value*>> results;
  /// Also run what the observer wants, though no result needs it.
  bool run_all_wanted = false;
};

/// Runs a model on the CPU, freeing each value after its last use.
class Executor {
 public:
  /// The model must outlive the executor, unchanged.
  explicit Executor(const Model& model, const ExecutorOptions& options = {});
  ~Executor();

  /// Safe from several threads at once. A fed tensor stands in for the value of that name, and
  /// what only that value needed is not run. A result is empty if it depends on a node that cannot
  /// run. Errors name the user's node.
  std::vector<std::optional<Datum>> run(const Feeds& feeds, Observer* observer = nullptr) const;

  /// Calls body(index), which is to run one sample, for each index. Samples go one to a thread if
  /// an earlier run shows that memory allows it, and otherwise one by one, with threads within
  /// layers.
  void for_each_sample(size_t count, FunctionRef<void(size_t)> body) const;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

/// Runs one node without subgraphs on the given inputs. Throws UnsupportedError if it cannot.
std::vector<Datum> run_node(const Node& node, std::vector<Datum> inputs);

/// The nodes, at any depth, for which there is neither a kernel nor a function body.
std::vector<const Node*> unsupported_nodes(const Model& model);

}  // namespace onnxquant
