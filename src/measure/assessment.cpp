#include "onnxquant/measure/assessment.h"

#include <algorithm>
#include <utility>

namespace onnxquant {
namespace {

/// Most samples of a classifier agree wholly, so the noise breaks ties.
std::pair<double, double> merit(const SampleScore& sample) {
  return {sample.agreement, -sample.noise};
}

}  // namespace

std::optional<double> Assessment::agreement() const {
  return tasks.empty() ? std::nullopt : std::optional(tasks[0].agreement);
}

bool Assessment::is_poor() const { return std::ranges::any_of(tasks, &TaskScore::is_poor); }

std::optional<double> Assessment::worst_sqnr_db() const {
  std::optional<double> worst;
  for (const OutputError& output : outputs) {
    if (output.sqnr_db && (!worst || *output.sqnr_db < *worst)) worst = output.sqnr_db;
  }
  return worst;
}

bool Assessment::is_complete() const {
  return (worst_sqnr_db() || agreement()) &&
         std::ranges::all_of(outputs, &OutputError::is_verified);
}

SampleScore Assessment::typical_sample() const {
  std::vector<SampleScore> ordered = samples;
  std::ranges::stable_sort(ordered, {}, merit);
  return ordered[ordered.size() / 2];
}

SampleScore Assessment::worst_sample() const { return std::ranges::min(samples, {}, merit); }

}  // namespace onnxquant
