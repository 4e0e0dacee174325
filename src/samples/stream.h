#pragma once

#include <memory>

#include "sources.h"

namespace onnxquant {

/// The user's links, and those that may be guessed beside them. Throws UsageError if the user's do
/// not fit the model.
StateLinks state_candidates(const Model& model, const SampleOptions& options);

/// What a run on the first sample shows of the candidates.
struct StreamPlan {
  StateLinks pairs;
  /// Zeros for each state, to start from.
  Feeds initial;
  /// The bytes of the states that a step leaves.
  size_t state_bytes = 0;
  /// Guesses that would be needed for the inputs they name, and are not made.
  StateLinks ambiguous;
};
StreamPlan plan_stream(const SampleSource& steps, const Model& model, const Signature& signature,
                       StateLinks candidates);

/// Joins the rows into batches, and gives each that lacks a state the one that the sample before it
/// left.
std::shared_ptr<const SampleSource> open_stream(const Unbatched& rows, const Model& model,
                                                const Signature& signature,
                                                const StateLinks& candidates, const SampleUse& use);

bool is_zeros(const Datum& datum);
/// "'hn' to 'h0', 'cn' to 'c0'".
std::string describe(const StateLinks& links);

}  // namespace onnxquant
