#include <algorithm>
#include <filesystem>

#include "onnxquant/exec/executor.h"
#include "onnxquant/pipeline/commands.h"
#include "onnxquant/samples/npz.h"
#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/progress.h"
#include "prepared_model.h"

namespace onnxquant {
namespace {

/// Remembers why a run could not go on.
class ObstacleFinder final : public Observer {
 public:
  bool wants(const Value&) const override { return false; }
  void on_value(const Value&, Tensor&) override {}
  void on_unsupported(const Node& node, std::string_view reason) override {
    if (!obstacle.empty()) return;
    obstacle = cat(node.describe(), " cannot run (", reason, ")");
    if (node.output()) {
      obstacle += cat("; add its output ", quote(node.output()->name()), " to each sample");
    }
  }

  std::string obstacle;
};

void append_output(NamedTensors& arrays, const std::string& name, const Datum& datum) {
  if (datum.is_tensor()) arrays.emplace_back(name, datum.tensor());
  if (!datum.is_sequence()) return;
  for (size_t i = 0; i < datum.sequence().size(); ++i) {
    arrays.emplace_back(cat(name, '/', i), datum.sequence()[i]);
  }
}

NamedTensors compute_outputs(const Executor& executor, const Graph& graph, const Feeds& feeds) {
  ObstacleFinder finder;
  const std::vector<std::optional<Datum>> results = executor.run(feeds, &finder);
  NamedTensors arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = graph.output_slots[i].name;
    if (!results[i]) fail("the output ", quote(name), " cannot be computed: ", finder.obstacle);
    append_output(arrays, name, *results[i]);
  }
  return arrays;
}

/// Padded, so that the names sort in the samples' order.
std::string file_name(size_t index, size_t count) {
  const std::string digits = cat(index);
  const size_t width = std::max<size_t>(6, cat(count - 1).size());
  return cat(std::string(width - digits.size(), '0'), digits, ".npz");
}

void make_output_folder(const RunRequest& request) {
  namespace fs = std::filesystem;
  std::error_code error;
  require(!fs::equivalent(request.output_folder, request.samples.path, error), "the output folder ",
          quote(request.output_folder), " is where the samples are; choose another");
  fs::create_directories(request.output_folder, error);
  require(!error, "cannot make the folder ", quote(request.output_folder), ": ", error.message());
}

}  // namespace

std::string run_command(const RunRequest& request) {
  const std::unique_ptr<Model> model =
      load_prepared_model(request.input, {.optimize = request.prepare}).model;
  const std::shared_ptr<const SampleSource> samples = open_samples(request.samples, *model).source;
  make_output_folder(request);
  const Executor executor(*model);
  Progress progress("Running", std::ssize(*samples));
  executor.for_each_sample(samples->size(), [&](size_t index) {
    const Feeds feeds = samples->load(index);
    NamedTensors outputs;
    try {
      outputs = compute_outputs(executor, model->graph(), feeds);
    } catch (const Error& error) {
      fail(quote(request.input), " fails on the sample ", samples->label(index), ": ",
           error.what());
    }
    const std::string path = cat(request.output_folder, '/', file_name(index, samples->size()));
    check_not_input(path, request.samples.path);
    write_npz(path, outputs);
    progress.advance();
  });
  return cat("Wrote the outputs of ", counted(std::ssize(*samples), "sample"), " to ",
             request.output_folder);
}

}  // namespace onnxquant
