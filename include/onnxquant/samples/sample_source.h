// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnxquant/ir/datum.h"
#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Samples in a fixed order, each read when it is asked for and already fitted to the model.
class SampleSource {
 public:
  virtual ~SampleSource() = default;
  virtual size_t size() const = 0;
  /// Safe from several threads at once. Errors name the file and the input.
  virtual Feeds load(size_t index) const = 0;
  /// For messages: "calib/003.npz", "all.npy[3]".
  virtual std::string label(size_t index) const = 0;
};

enum class ResizeMode { kStretch, kCrop, kLetterbox };

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
};

/// An image becomes (pixel / 255 - mean) / std.
struct ImageOptions {
  std::vector<float> mean;
  std::vector<float> std;
  ResizeMode resize = ResizeMode::kStretch;
  std::optional<ImageSize> size;
  bool bgr = false;
};

struct SampleOptions {
  std::string path;
  ImageOptions image;
  /// Use at most this many, spread evenly over the data. 0 means all.
  size_t limit = 0;
};

struct OpenedSamples {
  std::shared_ptr<const SampleSource> source;
  size_t files_used = 0;
  size_t files_skipped = 0;
};

/// Opens a folder or one file, and throws if it holds no sample.
OpenedSamples open_samples(const SampleOptions& options, const Model& model);

/// The samples at `indices`, in that order.
std::shared_ptr<const SampleSource> select_samples(std::shared_ptr<const SampleSource> source,
                                                   std::vector<size_t> indices);
/// At most `most` indices, spread evenly over [0, count).
std::vector<size_t> spread_indices(size_t count, size_t most);
/// Samples that are already in memory.
std::shared_ptr<const SampleSource> samples_of(std::vector<Feeds> samples);

}  // namespace onnxquant
