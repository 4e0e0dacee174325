#include <algorithm>
#include <array>
#include <cmath>

#include "context.h"
#include "image.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/mapped_file.h"
#include "sources.h"

namespace onnxquant {
namespace {

struct ImageLayout {
  bool has_batch = true;
  bool channels_last = false;
  int64_t channels = 3;
  /// Empty where each picture keeps its own.
  std::optional<int64_t> height;
  std::optional<int64_t> width;
};

/// A Conv that reads the input tells what a model with free axes does not declare.
std::optional<int64_t> convolved_channels(const Value& input) {
  for (const Use& use : input.uses()) {
    const Tensor* weight = use.node->is("Conv") ? use.node->constant_input(1) : nullptr;
    if (weight && weight->rank() == 4)
      return weight->dim(1) * use.node->attributes.get_int("group", 1);
  }
  return std::nullopt;
}

void find_channels(const Slot& slot, const Value& input, ImageLayout& layout) {
  const size_t front = layout.has_batch;
  const auto is_colours = [](std::optional<int64_t> size) { return size == 1 || size == 3; };
  std::optional<int64_t> first = slot.fixed_dim(front);
  const std::optional<int64_t> last = slot.fixed_dim(front + 2);
  if (!first) first = convolved_channels(input);
  if (is_colours(first) || is_colours(last)) {
    require(first != last, "cannot tell which axis of ", slot.describe(), ' ',
            slot.describe_shape(), " holds the channels. Give it npy or npz samples");
    layout.channels_last = !is_colours(first) || last == 3;
    layout.channels = layout.channels_last ? *last : *first;
    return;
  }
  require(!first || !last, slot.describe(), " takes ", slot.describe_shape(),
          ", which has no axis of 1 or 3 channels for images. Give it npy or npz samples");
  // A stack of grey pictures, as Keras models have it.
  if (!layout.has_batch && last) {
    layout.channels = 1;
    return;
  }
  const std::string last_name = slot.type.shape ? slot.type.shape->back().name : "";
  layout.channels_last = first || last_name == "C" || last_name.find("chan") != last_name.npos;
  log_warning(cat(slot.describe(), " takes ", slot.describe_shape(),
                  ", so images are assumed to go in as RGB with channels ",
                  layout.channels_last ? "last" : "first"));
}

ImageLayout find_layout(const Slot& slot, const Value& input, std::optional<ImageSize> size) {
  const size_t rank = slot.type.shape ? slot.type.shape->size() : 4;
  require(!slot.type.is_sequence && (rank == 3 || rank == 4), slot.describe(), " takes ",
          slot.describe_shape(), ", but images need rank 3 or 4. Give it npy or npz samples");
  ImageLayout layout{.has_batch = rank == 4};
  find_channels(slot, input, layout);
  const size_t height_axis = layout.has_batch + !layout.channels_last;
  layout.height = slot.fixed_dim(height_axis);
  layout.width = slot.fixed_dim(height_axis + 1);
  if (size) {
    require(layout.height.value_or(size->height) == size->height &&
                layout.width.value_or(size->width) == size->width,
            "--size ", size->height, 'x', size->width, " does not fit ", slot.describe(),
            ", which takes ", slot.describe_shape(), ". The height comes first");
    layout.height = size->height;
    layout.width = size->width;
  }
  const ImageSize least{layout.height.value_or(1), layout.width.value_or(1)};
  require(least.height > 0 && least.width > 0 && least.height <= limits::kImagePixels / least.width,
          "images cannot be resized to ", least.height, 'x', least.width, ": the limit is ",
          limits::kImagePixels / 1'000'000, " megapixels");
  return layout;
}

/// What each of a channel's 256 levels becomes.
using Levels = std::array<float, 256>;

float for_channel(std::string_view flag, const std::vector<float>& values, int64_t channel,
                  int64_t channels, float absent) {
  require(values.size() <= 1 || std::ssize(values) == channels, flag, " has ", values.size(),
          " values, but the model takes ", counted(channels, "channel"));
  return values.empty() ? absent : values[values.size() == 1 ? 0 : channel];
}

std::vector<Levels> find_levels(const Slot& slot, const ImageOptions& options, int64_t channels) {
  const bool takes_pixels = slot.type.element == DataType::kUint8;
  const bool is_normalized = !options.mean.empty() || !options.std.empty();
  require(takes_pixels || is_floating(slot.type.element), slot.describe(), " takes ",
          slot.type.element, ", but images need floats or uint8. Give it npy or npz samples");
  require(!takes_pixels || !is_normalized, slot.describe(),
          " takes uint8 pixels as they are, so --mean and --std do not apply");
  if (!takes_pixels && !is_normalized) {
    log_info("pixels go in as 0 to 1; use --mean and --std if the model expects otherwise");
  }
  std::vector<Levels> levels(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float mean = for_channel("--mean", options.mean, channel, channels, 0);
    const float deviation = for_channel("--std", options.std, channel, channels, 1);
    require<UsageError>(std::isfinite(mean) && std::isfinite(deviation) && deviation > 0,
                        "--mean must be finite and --std above zero");
    if (channel == 0 && mean > 1 && deviation > 1) {
      log_warning("--mean and --std apply to pixel / 255: divide values meant for 0 to 255 by 255");
    }
    for (int level = 0; level < 256; ++level) {
      const auto pixel = static_cast<float>(level);
      levels[channel][level] = takes_pixels ? pixel : (pixel / 255 - mean) / deviation;
    }
  }
  return levels;
}

class ImageSamples : public SampleSource {
 public:
  ImageSamples(std::vector<std::string> files, const ImageOptions& options, const Slot& slot,
               const Value& input)
      : files_(std::move(files)),
        options_(options),
        slot_(slot),
        layout_(find_layout(slot, input, options.size)),
        levels_(find_levels(slot, options, layout_.channels)) {}

  int64_t batch() const {
    return layout_.has_batch ? std::max<int64_t>(slot_.fixed_dim(0).value_or(1), 1) : 1;
  }
  size_t size() const override { return files_.size(); }
  std::string label(size_t index) const override { return files_[index]; }

  Feeds load(size_t index) const override {
    return with_context(quote(files_[index]), [&] {
      Tensor picture = decode_image(MappedFile(files_[index]).bytes());
      if (layout_.channels == 1) picture = to_grey(picture);
      picture = resize_picture(picture, size_for(picture), options_.resize);
      return Feeds{{slot_.name, to_input(picture)}};
    });
  }

 private:
  /// A side that the model leaves free keeps the picture's proportions.
  ImageSize size_for(const Tensor& picture) const {
    const auto scaled = [&](int axis, std::optional<int64_t> other) {
      const int64_t side = picture.dim(axis);
      const int64_t across = picture.dim(1 - axis);
      return std::max<int64_t>((side * other.value_or(across) + across / 2) / across, 1);
    };
    return {layout_.height.value_or(scaled(0, layout_.width)),
            layout_.width.value_or(scaled(1, layout_.height))};
  }

  Tensor to_input(const Tensor& picture) const {
    Shape shape = picture.shape();
    if (!layout_.channels_last) std::rotate(shape.begin(), shape.end() - 1, shape.end());
    if (layout_.has_batch) shape.insert(shape.begin(), 1);
    Tensor input = Tensor::uninitialized(DataType::kFloat, shape);
    const int64_t channels = layout_.channels;
    const int64_t pixels = picture.size() / channels;
    const int64_t step = layout_.channels_last ? channels : 1;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const uint8_t* from =
          picture.data<uint8_t>() + (options_.bgr ? channels - 1 - channel : channel);
      float* to = input.mutable_data<float>() + channel * (layout_.channels_last ? 1 : pixels);
      for (int64_t i = 0; i < pixels; ++i) to[i * step] = levels_[channel][from[i * channels]];
    }
    return input.cast(slot_.type.element);
  }

  std::vector<std::string> files_;
  ImageOptions options_;
  Slot slot_;
  ImageLayout layout_;
  std::vector<Levels> levels_;
};

}  // namespace

Unbatched open_images(std::vector<std::string> files, const ImageOptions& options,
                      const Model& model) {
  const Signature signature(model);
  require(signature.inputs().size() == 1, "an image such as ", quote(files[0]),
          " feeds one input, but the model has ", signature.describe_inputs(),
          ". Save each sample as an npz file with an array for each input");
  const Slot& slot = signature.inputs()[0];
  const auto source =
      std::make_shared<ImageSamples>(std::move(files), options, slot, *model.find_value(slot.name));
  return {source, source->batch()};
}

}  // namespace onnxquant
