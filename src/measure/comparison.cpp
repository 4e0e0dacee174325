#include "onnxquant/measure/comparison.h"

#include "blame.h"
#include "onnxquant/measure/trace.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

Assessment assess(const Judge& judge, const Model& quantized, Subset subset) {
  const auto outputs = output_positions(quantized.graph());
  for (const OutputSlot& slot : judge.model().graph().output_slots) {
    require(outputs.contains(slot.name), "the quantized model has no output ", quote(slot.name),
            "; was it made from this float model?");
  }
  Progress progress("Comparing", std::ssize(subset));
  return judge.assess(quantized, subset, nullptr, &progress);
}

}  // namespace

Comparison compare_models(const Judge& judge, const Model& quantized, Subset subset,
                          const Model* source) {
  Comparison comparison{assess(judge, quantized, subset)};
  comparison.worst_sample_label = judge.samples().label(comparison.worst_sample().index);
  if (source) {
    comparison.layers = blame_layers(judge, *source, quantized, comparison.samples);
  }
  return comparison;
}

}  // namespace onnxquant
