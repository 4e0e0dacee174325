// Refuses samples that say nothing about real data: placeholders, or one sample over and over.
#include <algorithm>
#include <set>

#include "onnxquant/support/error.h"
#include "onnxquant/support/hash.h"
#include "sources.h"

namespace onnxquant {
namespace {

/// From this many samples on, two of them must differ.
constexpr size_t kMany = 4;

bool repeats_every(std::string_view bytes, size_t period) {
  return bytes.size() <= period || bytes.starts_with(bytes.substr(period));
}

/// One value throughout, or for a picture one colour.
bool is_flat(const Tensor& tensor) {
  if (tensor.type() == DataType::kString) {
    return std::ranges::all_of(tensor.strings(), &std::string::empty);
  }
  constexpr int64_t kSmallestPicture = 3 * 8 * 8;
  const std::string_view bytes = tensor.bytes();
  const size_t item = std::max(bit_width(tensor.type()) / 8, 1);
  if (repeats_every(bytes, item)) return true;
  // Noise times zero has zeros of both signs.
  const auto is_zero = [](float value) { return value == 0; };
  if (tensor.type() == DataType::kFloat && std::ranges::all_of(tensor.values<float>(), is_zero)) {
    return true;
  }
  if (tensor.rank() < 3 || tensor.size() < kSmallestPicture) return false;
  if (tensor.dim(-1) == 3) return repeats_every(bytes, 3 * item);
  const size_t plane = tensor.dim(-2) * tensor.dim(-1) * item;
  const auto is_flat_plane = [&](size_t i) {
    return repeats_every(bytes.substr(i * plane, plane), item);
  };
  return tensor.dim(-3) == 3 && repeats_every(bytes, 3 * plane) && is_flat_plane(0) &&
         is_flat_plane(1) && is_flat_plane(2);
}

struct Summary {
  void add(const Tensor& tensor) {
    uint64_t& hash = tensor.size() == 1 ? scalars : arrays;
    hash = hash_bytes(cat(tensor.shape()), hash);
    if (tensor.type() == DataType::kString) {
      for (const std::string& text : tensor.strings()) hash = hash_bytes(text, hash);
    } else {
      hash = hash_bytes(tensor.bytes(), hash);
    }
    if (tensor.size() > 1) (is_flat(tensor) ? has_flat : has_content) = true;
  }

  bool is_blank() const { return has_flat && !has_content; }

  /// A lone number is flat by nature, so it counts only by how it varies between samples.
  uint64_t scalars = 0;
  uint64_t arrays = 0;
  bool has_flat = false;
  bool has_content = false;
};

Summary summarize(const Feeds& feeds, const Signature& signature) {
  Summary summary;
  for (const auto& [name, datum] : feeds) {
    if (signature.find(name)->is_spare) continue;
    if (datum.is_tensor()) summary.add(datum.tensor());
    if (!datum.is_sequence()) continue;
    for (const Tensor& tensor : datum.sequence()) summary.add(tensor);
  }
  return summary;
}

}  // namespace

void require_variety(const SampleSource& samples, const Signature& signature,
                     const std::string& path) {
  std::set<uint64_t> scalars;
  std::set<uint64_t> arrays;
  size_t read = 0;
  size_t blank = 0;
  // Real data ends this after two samples.
  for (size_t index = 0; index < samples.size(); ++index) {
    const std::optional<Feeds> feeds = load_if_intact(samples, index);
    if (!feeds) continue;
    const Summary summary = summarize(*feeds, signature);
    ++read;
    blank += summary.is_blank();
    scalars.insert(summary.scalars);
    if (!summary.is_blank()) arrays.insert(summary.arrays);
    if (scalars.size() > 1 || arrays.size() > 1) return;
  }
  constexpr std::string_view kAdvice = ". Give real inputs, prepared as in production";
  require(blank < read, "every sample from ", quote(path), " is blank: each input holds one value ",
          "throughout", kAdvice);
  require(read < kMany, "the ", read, " samples from ", quote(path), " are all the same",
          blank ? " or blank" : "", kAdvice);
}

}  // namespace onnxquant
