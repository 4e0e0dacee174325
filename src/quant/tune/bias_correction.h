#pragma once

#include "onnxquant/calib/statistics.h"
#include "onnxquant/quant/numbers/weights.h"

namespace onnxquant {

/// The statistics of a layer's input channels. Null if there are none that fit it.
const ChannelStatistics* input_channels_of(const Layer& layer, const Statistics& statistics);

/// The means of the inputs of every planned layer that has a place for a corrected bias.
MomentsByLayer gather_means(const Model& model, const Statistics& statistics, const Plan& plan);

}  // namespace onnxquant
