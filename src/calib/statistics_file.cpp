#include "onnxquant/calib/statistics_file.h"

#include <map>

#include "onnxquant/io/model_file.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/mapped_file.h"
#include "statistics_format.h"

namespace onnxquant {
namespace {

void check_same_run(const StatisticsFile& a, const StatisticsFile& b, const std::string& files) {
  require(a.model_hash == b.model_hash, files,
          " are statistics of different models; calibrate every shard on the same model file");
  require(a.data_hash == b.data_hash, files,
          " are from different data; give every shard the same samples and options, and let "
          "--shard K/N divide them");
  require(a.shard_count == b.shard_count, files, " are from different splits, into ", a.shard_count,
          " and ", b.shard_count, " shards; use the same N in every --shard K/N");
}

}  // namespace

StatisticsFile read_statistics(const std::string& path) {
  const MappedFile file(path);
  try {
    return decode_statistics(file.bytes());
  } catch (const Error& error) {
    fail("cannot read ", quote(path), ": ", error.what());
  }
}

StatisticsFile merge_statistics(const std::vector<std::string>& paths) {
  require<UsageError>(!paths.empty(), "there are no statistics files to merge");
  StatisticsFile merged;
  std::map<int, const std::string*> holders;
  for (const std::string& path : paths) {
    StatisticsFile file = read_statistics(path);
    const bool is_first = holders.empty();
    if (!is_first) check_same_run(merged, file, cat(quote(paths[0]), " and ", quote(path)));
    for (const int shard : file.shards) {
      const auto [holder, is_new] = holders.emplace(shard, &path);
      if (is_new) continue;
      fail("shard ", shard, '/', file.shard_count, " would be counted twice: it is in ",
           quote(*holder->second), " and in ", quote(path), "; leave one of them out");
    }
    if (is_first) {
      merged = std::move(file);
    } else {
      merged.statistics.merge(file.statistics);
      check_counts(merged.statistics);
    }
  }
  merged.shards.clear();
  for (const auto& holder : holders) merged.shards.push_back(holder.first);
  return merged;
}

std::string describe_missing_shards(const StatisticsFile& file) {
  constexpr size_t kMostNamed = 8;
  const size_t missing = file.shard_count - file.shards.size();
  if (missing == 0) return "";
  std::vector<std::string> names;
  auto present = file.shards.begin();
  for (int64_t shard = 1; names.size() < std::min(missing, kMostNamed); ++shard) {
    if (present != file.shards.end() && *present == shard) {
      ++present;
    } else {
      names.push_back(cat(shard));
    }
  }
  const std::string more = missing > kMostNamed ? cat(" and ", missing - kMostNamed, " more") : "";
  return cat(missing == 1 ? "shard " : "shards ", join(names), more, " of ", file.shard_count,
             missing == 1 ? " is missing" : " are missing");
}

Statistics load_statistics_for(const Model& model, const std::string& path) {
  StatisticsFile file = read_statistics(path);
  require(file.model_hash == source_hash(model), quote(path),
          " holds the statistics of another model; run onnxquant calibrate on this model file");
  require(file.statistics.samples > 0, quote(path),
          " holds no sample; merge it with the other shards first");
  if (const std::string missing = describe_missing_shards(file); !missing.empty()) {
    log_warning(cat(quote(path), " covers only part of the data: ", missing));
  }
  return std::move(file.statistics);
}

}  // namespace onnxquant
