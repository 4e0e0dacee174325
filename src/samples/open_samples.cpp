#include "file_listing.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "sources.h"

namespace onnxquant {
namespace {

void check_one_kind(const std::string& path, const FileListing& files) {
  std::vector<std::string> kinds;
  const auto add = [&](std::string_view kind, const std::vector<std::string>& found) {
    if (!found.empty()) kinds.push_back(cat(kind, " such as ", quote(found[0])));
  };
  add("arrays", files.arrays);
  add("images", files.images);
  add("test data", files.test_data);
  require(kinds.size() <= 1, quote(path), " holds more than one kind of sample: ", join(kinds),
          ". Name a folder with only one kind, or one file");
}

void warn_of_unused_options(const ImageOptions& image) {
  if (!image.mean.empty() || !image.std.empty() || image.size || image.bgr ||
      image.resize != ResizeMode::kStretch) {
    log_warning(
        "--mean, --std, --resize, --size and --bgr apply only to PNG and JPEG files, so "
        "these samples are used as they are");
  }
}

Unbatched open_files(const SampleOptions& options, const FileListing& files, const Model& model) {
  if (!files.images.empty()) return open_images(files.images, options.image, model);
  Signature signature(model);
  warn_of_unused_options(options.image);
  if (!files.arrays.empty())
    return open_arrays(files.arrays, !files.is_folder, std::move(signature));
  if (!files.test_data.empty()) return open_test_data(files.test_data, std::move(signature));
  require(signature.inputs().empty(), quote(options.path), " holds no sample",
          files.skipped ? cat(" (", counted(files.skipped, "file"), " skipped)") : "",
          ". Samples are PNG, JPEG, npy or npz files, or test_data_set_*/input_N.pb");
  return {samples_of({Feeds()})};
}

}  // namespace

OpenedSamples open_samples(const SampleOptions& options, const Model& model) {
  const FileListing files = list_files(options.path);
  check_one_kind(options.path, files);
  if (!files.unread_images.empty()) {
    log_warning(cat("skipping ", counted(files.unread_images.size(), "image"), " such as ",
                    quote(files.unread_images[0]), ": only PNG and JPEG are read"));
  }
  Unbatched rows = open_files(options, files, model);
  require(rows.source->size() > 0, quote(options.path), " holds no sample: its arrays are empty");
  if (options.limit > 0 && options.limit < rows.source->size()) {
    rows.source = select_samples(rows.source, spread_indices(rows.source->size(), options.limit));
  }
  if (rows.batch > 1) {
    log_info(
        cat("the model fixes its first axis, so samples are joined in batches of ", rows.batch));
  }
  return {in_batches(std::move(rows)),
          files.arrays.size() + files.images.size() + files.test_data_files, files.skipped};
}

}  // namespace onnxquant
