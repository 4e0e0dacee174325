// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnxquant/ir/datum.h"
#include "onnxquant/ir/model.h"
#include "onnxquant/samples/image_options.h"
#include "onnxquant/support/error.h"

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
  /// The end of a message that the model fails on a sample: nothing, or ". " and what may help.
  virtual std::string advice() const { return ""; }
};

/// What load() throws for a picture that cannot be decoded.
class DamagedPicture : public Error {
 public:
  using Error::Error;
};

/// Empty for a damaged picture.
std::optional<Feeds> load_if_intact(const SampleSource& samples, size_t index);

struct SampleOptions {
  std::string path;
  ImageOptions image;
  /// Use at most this many, spread over the data. 0 means all.
  size_t limit = 0;
};

struct SampleUse {
  /// Whether they are to speak for real data, which blank or identical samples cannot.
  bool is_evidence = true;
  /// Shard K of N, from 1.
  int shard = 1;
  int shard_count = 1;
};

struct OpenedSamples {
  /// Those of the shard, without damaged pictures.
  std::shared_ptr<const SampleSource> source;
  /// Those of all the shards, in which damaged pictures may remain.
  std::shared_ptr<const SampleSource> whole;
  size_t files_used = 0;
  size_t files_skipped = 0;
};

/// Opens a folder or one file, and throws if it holds no sample.
OpenedSamples open_samples(const SampleOptions& options, const Model& model,
                           const SampleUse& use = {});

/// The samples at `indices`, in that order.
std::shared_ptr<const SampleSource> select_samples(std::shared_ptr<const SampleSource> source,
                                                   std::vector<size_t> indices);
/// At most `most` ascending indices, spread over [0, count) and in step with no period. They are
/// the same on every run and platform.
std::vector<size_t> spread_indices(size_t count, size_t most);
/// Samples that are already in memory.
std::shared_ptr<const SampleSource> samples_of(std::vector<Feeds> samples);

}  // namespace onnxquant
