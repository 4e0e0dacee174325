// The bytes of a statistics file. docs/statistics.md describes them, and they must stay readable.
#include "statistics_format.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "channels.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/hash.h"

namespace onnxquant {
namespace {

constexpr std::string_view kMagic = "OQSTATS\n";
constexpr uint64_t kVersion = 1;
/// Two such counts can be added without overflow.
constexpr uint64_t kMostCount = uint64_t{1} << 61;
constexpr int kChecksumBytes = 8;
constexpr int kChannelBytes = 4 * 4 + 2 * 16;

enum ChannelState : uint8_t { kNoChannels, kHasChannels, kChannelsVary };

void check(bool condition, std::string_view problem) {
  require(condition, "it is damaged (", problem, "); run onnxquant calibrate again");
}

class Writer {
 public:
  void fixed(uint64_t value, int size) {
    for (int byte = 0; byte < size; ++byte) bytes += static_cast<char>(value >> (8 * byte));
  }
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
  }
  void real(float value) { fixed(std::bit_cast<uint32_t>(value), 4); }
  void sum(const FixedSum& value) {
    fixed(value.low, 8);
    fixed(value.high, 8);
  }
  void text(std::string_view value) {
    number(value.size());
    bytes += value;
  }

  std::string bytes;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  size_t left() const { return rest_.size(); }
  uint64_t fixed(int size) {
    uint64_t value = 0;
    const std::string_view bytes = take(size);
    for (int i = 0; i < size; ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    return value;
  }
  int64_t number(uint64_t most = kMostCount) {
    uint64_t value = 0;
    uint64_t byte = 0x80;
    for (int shift = 0; byte & 0x80; shift += 7) {
      check(shift < 63, "a number is too long");
      byte = fixed(1);
      value |= (byte & 0x7F) << shift;
    }
    check(value <= most, "a number is too large");
    return static_cast<int64_t>(value);
  }
  float real() { return std::bit_cast<float>(static_cast<uint32_t>(fixed(4))); }
  FixedSum sum() { return {.low = fixed(8), .high = fixed(8)}; }
  std::string text() { return std::string(take(number())); }

 private:
  std::string_view take(size_t size) {
    check(size <= rest_.size(), "it ends too soon");
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  std::string_view rest_;
};

constexpr int64_t TensorStatistics::* kCounts[] = {
    &TensorStatistics::observations, &TensorStatistics::empties, &TensorStatistics::unavailable,
    &TensorStatistics::elements,     &TensorStatistics::zeros,   &TensorStatistics::non_finite};
constexpr std::vector<float> ChannelStatistics::* kExtremes[] = {
    &ChannelStatistics::min, &ChannelStatistics::max, &ChannelStatistics::second_min,
    &ChannelStatistics::second_max};

void write_channels(Writer& writer, const ChannelStatistics& channels) {
  writer.fixed(channels.axis, 1);
  writer.number(channels.elements);
  writer.number(channels.size());
  for (size_t c = 0; c < channels.size(); ++c) {
    for (const auto extreme : kExtremes) writer.real((channels.*extreme)[c]);
    writer.sum(channels.sum[c]);
    writer.sum(channels.square_sum[c]);
  }
}

ChannelStatistics read_channels(Reader& reader) {
  const auto axis = static_cast<int>(reader.fixed(1) ^ 0x80) - 0x80;
  const int64_t elements = reader.number();
  ChannelStatistics channels = make_channels(axis, reader.number(reader.left() / kChannelBytes));
  channels.elements = elements;
  check(elements > 0 && channels.size() > 0, "a tensor's channels are empty");
  for (size_t c = 0; c < channels.size(); ++c) {
    for (const auto extreme : kExtremes) (channels.*extreme)[c] = reader.real();
    channels.sum[c] = reader.sum();
    channels.square_sum[c] = reader.sum();
    check(std::isfinite(channels.min[c]) && std::isfinite(channels.max[c]) &&
              channels.min[c] <= channels.max[c] && channels.min[c] <= channels.second_min[c] &&
              channels.second_max[c] <= channels.max[c],
          "a channel's range makes no sense");
  }
  return channels;
}

void write_tensor(Writer& writer, const TensorStatistics& tensor) {
  for (const auto count : kCounts) writer.number(tensor.*count);
  writer.real(tensor.min);
  writer.real(tensor.max);
  writer.number(tensor.histogram.octaves.size());
  for (const auto& [index, counts] : tensor.histogram.octaves) {
    writer.number(index);
    for (const uint64_t count : counts) writer.number(count);
  }
  writer.number(tensor.channels        ? kHasChannels
                : tensor.channels_vary ? kChannelsVary
                                       : kNoChannels);
  if (tensor.channels) write_channels(writer, *tensor.channels);
}

TensorStatistics read_tensor(Reader& reader) {
  const TensorStatistics unseen;
  TensorStatistics tensor;
  for (const auto count : kCounts) tensor.*count = reader.number();
  tensor.min = reader.real();
  tensor.max = reader.real();
  check(tensor.has_values() ? std::isfinite(tensor.min) && std::isfinite(tensor.max) &&
                                  tensor.min <= tensor.max && tensor.observations > 0
                            : tensor.min == unseen.min && tensor.max == unseen.max,
        "a tensor's range makes no sense");
  for (int64_t octaves = reader.number(); octaves > 0; --octaves) {
    const int64_t index = reader.number(511);
    const auto [octave, is_new] = tensor.histogram.octaves.try_emplace(index);
    check(is_new && index % 256 != 255, "a histogram makes no sense");
    for (uint64_t& count : octave->second) count = reader.number();
  }
  const int64_t state = reader.number(kChannelsVary);
  tensor.channels_vary = state == kChannelsVary;
  if (state == kHasChannels) tensor.channels = read_channels(reader);
  return tensor;
}

/// Checks the frame, and returns what lies between the version and the checksum.
std::string_view body_of(std::string_view bytes) {
  require(bytes.starts_with(kMagic), "it is not a statistics file; onnxquant calibrate makes one");
  Reader reader(bytes.substr(kMagic.size()));
  const uint64_t version = reader.fixed(4);
  require(version <= kVersion, "it has format version ", version,
          ", and this onnxquant reads up to version ", kVersion,
          "; upgrade onnxquant, or run onnxquant calibrate again with this one");
  check(version > 0 && reader.left() >= kChecksumBytes, "its header is cut or changed");
  const std::string_view content = bytes.substr(0, bytes.size() - kChecksumBytes);
  check(Reader(bytes.substr(content.size())).fixed(kChecksumBytes) == hash_bytes(content),
        "its checksum is wrong");
  return content.substr(bytes.size() - reader.left());
}

}  // namespace

void check_counts(const Statistics& statistics) {
  const auto check_count = [](uint64_t count) {
    check(count <= kMostCount, "a count is too large");
  };
  check_count(statistics.samples);
  for (const auto& [name, tensor] : statistics.tensors) {
    for (const auto count : kCounts) check_count(tensor.*count);
    if (tensor.channels) check_count(tensor.channels->elements);
    for (const auto& octave : tensor.histogram.octaves)
      check_count(std::ranges::max(octave.second));
  }
}

std::string encode_statistics(const StatisticsFile& file) {
  Writer writer{std::string(kMagic)};
  writer.fixed(kVersion, 4);
  writer.text(file.model_hash);
  writer.fixed(file.data_hash, 8);
  writer.number(file.shard_count);
  writer.number(file.shards.size());
  for (const int shard : file.shards) writer.number(shard);
  writer.number(file.statistics.samples);
  writer.number(file.statistics.tensors.size());
  for (const auto& [name, tensor] : file.statistics.tensors) {
    writer.text(name);
    write_tensor(writer, tensor);
  }
  writer.fixed(hash_bytes(writer.bytes), kChecksumBytes);
  return std::move(writer.bytes);
}

StatisticsFile decode_statistics(std::string_view bytes) {
  Reader reader(body_of(bytes));
  StatisticsFile file{.model_hash = reader.text(),
                      .data_hash = reader.fixed(8),
                      .shard_count = static_cast<int>(reader.number(INT32_MAX)),
                      .shards = {}};
  for (int64_t count = reader.number(); count > 0; --count) {
    const auto shard = static_cast<int>(reader.number(file.shard_count));
    check(shard > (file.shards.empty() ? 0 : file.shards.back()), "its shards are out of order");
    file.shards.push_back(shard);
  }
  check(!file.shards.empty(), "it has no shard");
  file.statistics.samples = reader.number();
  for (int64_t count = reader.number(); count > 0; --count) {
    const auto [entry, is_new] = file.statistics.tensors.try_emplace(reader.text());
    check(is_new, "a tensor comes twice");
    entry->second = read_tensor(reader);
  }
  check(reader.left() == 0, "there are bytes after its end");
  return file;
}

}  // namespace onnxquant
