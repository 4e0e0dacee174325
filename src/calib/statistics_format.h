#pragma once

#include "onnxquant/calib/statistics_file.h"

namespace onnxquant {

/// Throws if a count has grown past what a file may hold.
void check_counts(const Statistics& statistics);

}  // namespace onnxquant
