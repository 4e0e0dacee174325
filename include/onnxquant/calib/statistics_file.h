// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/calib/statistics.h"
#include "onnxquant/ir/model.h"

namespace onnxquant {

/// What a statistics file holds. docs/statistics.md describes the format.
struct StatisticsFile {
  /// source_hash() of the model.
  std::string model_hash;
  /// Tells apart the sample sets that shards are cut from.
  uint64_t data_hash = 0;
  int shard_count = 1;
  /// The shards that it covers, from 1, ascending.
  std::vector<int> shards{1};
  Statistics statistics;
};

std::string encode_statistics(const StatisticsFile& file);
StatisticsFile decode_statistics(std::string_view bytes);

/// Errors name the file.
StatisticsFile read_statistics(const std::string& path);
/// Refuses files of different models, data or splits, and a shard that comes twice.
StatisticsFile merge_statistics(const std::vector<std::string>& paths);
/// Empty if it covers every shard, and otherwise a phrase: "shards 2, 5 of 8 are missing".
std::string describe_missing_shards(const StatisticsFile& file);

/// Reads a file's statistics, refuses those of another model, and warns of missing shards.
Statistics load_statistics_for(const Model& model, const std::string& path);

}  // namespace onnxquant
