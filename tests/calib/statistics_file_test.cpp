#include "onnxquant/calib/statistics_file.h"

#include <gtest/gtest.h>

#include <cmath>

#include "onnxquant/calib/range_methods.h"
#include "onnxquant/support/hash.h"
#include "random_tensors.h"
#include "testing/expectations.h"

namespace onnxquant {
namespace {

StatisticsFile example() {
  StatisticsFile file{.model_hash = "abc", .data_hash = 7, .shard_count = 5, .shards = {2, 4}};
  file.statistics.samples = 1;
  file.statistics.tensors["x"] = statistics_of(Tensor::of<float>({2, 2}, {-1, 0, 3, NAN}), -1);
  file.statistics.tensors["lost"].unavailable = 1;
  file.statistics.tensors["lost"].channels_vary = true;
  return file;
}

std::string with_checksum(std::string content) {
  const uint64_t hash = hash_bytes(content);
  for (int byte = 0; byte < 8; ++byte) content += static_cast<char>(hash >> (8 * byte));
  return content;
}

TEST(StatisticsFile, ComesBackTheSame) {
  const StatisticsFile file = decode_statistics(encode_statistics(example()));
  EXPECT_EQ(file.model_hash, "abc");
  EXPECT_EQ(file.data_hash, 7);
  EXPECT_TRUE(file.statistics == example().statistics);
  EXPECT_EQ(describe_missing_shards(file), "shards 1, 3, 5 of 5 are missing");
}

TEST(StatisticsFile, EveryCutAndEveryChangedByteIsRefused) {
  const std::string bytes = encode_statistics(example());
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1;
    EXPECT_THROW(decode_statistics(changed), Error) << at;
    EXPECT_THROW(decode_statistics(bytes.substr(0, at)), Error) << at;
  }
}

TEST(StatisticsFile, NonsenseWithARightChecksumIsRefusedOrHarmless) {
  const std::string bytes = encode_statistics(example());
  for (size_t at = 0; at < bytes.size() - 8; ++at) {
    EXPECT_THROW(decode_statistics(with_checksum(bytes.substr(0, at))), Error) << at;
    std::string content = bytes.substr(0, bytes.size() - 8);
    content[at] = '\xFF';
    StatisticsFile file;
    try {
      file = decode_statistics(with_checksum(content));
    } catch (const Error&) {
      continue;
    }
    for (const auto& [name, tensor] : file.statistics.tensors) {
      const Range range = choose_range(tensor, {Method::kEntropy}, {});
      EXPECT_TRUE(std::isfinite(range.min) && std::isfinite(range.max)) << at;
    }
  }
}

TEST(StatisticsFile, ALaterVersionAsksForAnUpgrade) {
  std::string bytes = encode_statistics(example());
  bytes[8] = 2;
  EXPECT_TRUE(fails_with("format version 2", [&] { decode_statistics(bytes); }));
}

TEST(StatisticsFile, ManyMissingShardsAreCounted) {
  EXPECT_EQ(describe_missing_shards({.shard_count = INT32_MAX, .shards = {3}}),
            "shards 1, 2, 4, 5, 6, 7, 8, 9 and 2147483638 more of 2147483647 are missing");
  EXPECT_EQ(describe_missing_shards({.shard_count = 2, .shards = {1}}), "shard 2 of 2 is missing");
}

}  // namespace
}  // namespace onnxquant
