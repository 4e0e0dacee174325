#include <algorithm>

#include "file_kinds.h"
#include "onnxquant/exec/executor.h"
#include "onnxquant/pipeline/commands.h"
#include "onnxquant/samples/npz.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/progress.h"
#include "onnxquant/support/terminal.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/paths.h"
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
  require(!os::is_same_file(request.output_folder, request.samples.path), "the output folder ",
          quote(request.output_folder), " is where the samples are; choose another");
  try {
    os::make_folders(request.output_folder);
  } catch (const os::Failure& failure) {
    fail("cannot make the folder ", quote(request.output_folder), ": ", failure.what());
  }
}

/// Samples and results are both npz files. Only a sample holds an input.
void check_not_a_sample(const std::string& path, const Model& model) {
  for (const std::string& name : npz_names(path)) {
    require(std::ranges::count(model.graph().inputs(), name, &Value::name) == 0 ||
                std::ranges::count(model.graph().output_slots, name, &OutputSlot::name) > 0,
            quote(path), " is a sample, which would be lost: it holds the input ", quote(name),
            "; choose another output folder");
  }
}

std::vector<std::string> claim_files(const RunRequest& request, const Model& model, size_t count,
                                     Outputs& outputs) {
  outputs.protect(model);
  for (const std::string& file : array_files(request.samples.path)) outputs.protect(file);
  make_output_folder(request);
  std::vector<std::string> paths;
  for (size_t index = 0; index < count; ++index) {
    paths.push_back(os::path_in(request.output_folder, file_name(index, count)));
    outputs.claim(paths.back(), FileKind::kArrays);
    if (kind_of_file(paths.back())) check_not_a_sample(paths.back(), model);
  }
  return paths;
}

}  // namespace

std::string run_command(const RunRequest& request, Outputs& outputs) {
  const std::unique_ptr<Model> model =
      load_prepared_model(request.input, {.optimize = request.prepare}).model;
  const OpenedSamples opened = open_samples(request.samples, *model, {.is_evidence = false});
  const std::shared_ptr<const SampleSource>& samples = opened.source;
  if (!opened.doubt.empty()) log_warning(opened.doubt);
  const std::vector<std::string> paths = claim_files(request, *model, samples->size(), outputs);
  const Executor executor(*model);
  Progress progress("Running", std::ssize(*samples));
  executor.for_each_sample(samples->size(), [&](size_t index) {
    const Feeds feeds = samples->load(index);
    NamedTensors results;
    try {
      results = compute_outputs(executor, model->graph(), feeds);
    } catch (const Error& error) {
      fail(quote(request.input), " fails on the sample ", samples->label(index), ": ", error.what(),
           samples->advice());
    }
    outputs.write(paths[index], [&](AtomicFile& file) { write_npz(file, results); });
    progress.advance();
  });
  return cat("Wrote the outputs of ", counted(std::ssize(*samples), "sample"), " to ",
             printable(request.output_folder));
}

}  // namespace onnxquant
