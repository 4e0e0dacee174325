#include "onnxquant/pipeline/commands.h"
#include "onnxquant/support/text.h"
#include "onnxquant/system/paths.h"
#include "prepared_model.h"

namespace onnxquant {
namespace {

std::string describe_changes(const PrepareSummary& summary) {
  std::string text = cat(counted(summary.nodes_before, "node"), " -> ", summary.nodes_after);
  std::vector<std::string> changes;
  const auto add = [&](int64_t count, std::string_view noun, std::string_view verb) {
    if (count > 0) changes.push_back(cat(counted(count, noun), ' ', verb));
  };
  add(summary.folded_nodes, "constant node", "folded");
  add(summary.folded_batch_norms, "batch normalization", "folded");
  add(summary.split_fused_nodes, "fused node", "split");
  return changes.empty() ? text : cat(text, ": ", join(changes));
}

}  // namespace

std::string preprocess_command(const PreprocessRequest& request, Outputs& outputs) {
  std::string output = request.output;
  if (output.empty()) output = os::with_extension(request.input, ".pre.onnx");

  const auto [model, summary] = load_prepared_model(request.input, request.prepare, request.shapes);
  outputs.claim_model(output, *model, request.save);
  const uint64_t bytes = outputs.write_model(*model, output, request.save);
  std::string text = describe_changes(summary) + '\n';
  if (const std::string unknown = describe_unsupported_operators(*model); !unknown.empty()) {
    text += cat("Unknown operators, kept as they are: ", unknown, '\n');
  }
  return cat(text, "Wrote ", quote(output), " (", human_bytes(bytes), ", opset ", model->opset(),
             ")\n");
}

}  // namespace onnxquant
