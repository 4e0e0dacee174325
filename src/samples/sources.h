#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fitting.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

/// A source, and how many of its samples make one batch of the model.
struct Unbatched {
  std::shared_ptr<const SampleSource> source;
  int64_t batch = 1;
};

/// `is_whole_set` says that the user named this one file, and not a folder of samples.
Unbatched open_arrays(std::vector<std::string> files, bool is_whole_set, Signature signature);
Unbatched open_images(std::vector<std::string> files, const ImageOptions& options,
                      const Model& model, const Signature& signature);
/// Each folder holds input_0.pb, input_1.pb and so on.
Unbatched open_test_data(std::vector<std::string> folders, Signature signature);

/// Throws if the samples, which come from `path`, are all blank, or many and all the same.
void require_variety(const SampleSource& samples, const Signature& signature,
                     const std::string& path);

/// Joins samples along axis 0. The last batch is filled from the first samples.
std::shared_ptr<const SampleSource> in_batches(Unbatched rows);

}  // namespace onnxquant
