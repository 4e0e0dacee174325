#pragma once

#include "onnxquant/calib/statistics.h"

namespace onnxquant {

/// Holds nothing yet.
ChannelStatistics make_channels(int axis, size_t count);

/// Takes in a float32 tensor of finite values that has the same channels.
void add_to_channels(ChannelStatistics& channels, const Tensor& tensor);
void merge_channels(ChannelStatistics& channels, const ChannelStatistics& other);

}  // namespace onnxquant
