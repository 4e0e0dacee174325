#pragma once

#include <vector>

#include "study.h"
#include "task.h"

namespace onnxquant {

/// What the user reads from the model. Throws UsageError if a choice does not fit it.
std::vector<TaskPointer> guess_tasks(const Study& study, const std::vector<MetricChoice>& choices);

}  // namespace onnxquant
