#include "onnxquant/quant/tuning.h"

#include "evidence.h"
#include "grids.h"
#include "onnxquant/quant/placement.h"
#include "onnxquant/support/text.h"

namespace onnxquant {

Tuned tune(const Model& model, const Statistics& statistics, const SampleSource* /*samples*/,
           const QuantOptions& options) {
  Tuned tuned{.model = model.clone()};
  tuned.plan = place(model, statistics, target_for(options), options);
  choose_grids(model, statistics, options, {}, tuned.plan);
  Evidence evidence;
  if (options.ranges.method == Method::kAuto)
    evidence = gather_means(model, statistics, tuned.plan);
  quantize_weights(model, tuned.plan, options, evidence);
  if (!evidence.empty()) {
    tuned.techniques.push_back("bias correction on " + counted(std::ssize(evidence), "layer"));
  }
  return tuned;
}

}  // namespace onnxquant
