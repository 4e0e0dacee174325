#include <cmath>
#include <cstdlib>

#include "onnxquant/calib/range_methods.h"
#include "onnxquant/calib/statistics_file.h"
#include "onnxquant/support/hash.h"
#include "target.h"

namespace onnxquant {
namespace {

/// The input lacks the checksum, which no mutation would get right.
void use_statistics(std::string_view content) {
  std::string bytes(content);
  for (int byte = 0; byte < 8; ++byte)
    bytes += static_cast<char>(hash_bytes(content) >> (8 * byte));
  StatisticsFile file = decode_statistics(bytes);
  const Statistics again = decode_statistics(encode_statistics(file)).statistics;
  if (again != file.statistics) std::abort();
  describe_missing_shards(file);
  file.statistics.merge(again);
  for (const auto& [name, tensor] : file.statistics.tensors) {
    for (const Method method : {Method::kEntropy, Method::kPercentile, Method::kMse}) {
      const Range range = choose_range(tensor, {method}, {.symmetric = content.size() % 2 == 0});
      if (!std::isfinite(range.min) || !std::isfinite(range.max)) std::abort();
    }
  }
}

}  // namespace
}  // namespace onnxquant

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return onnxquant::try_bytes(data, size, onnxquant::use_statistics);
}
