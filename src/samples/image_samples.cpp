#include <algorithm>
#include <array>
#include <cmath>

#include "context.h"
#include "image.h"
#include "image_recipe.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/log.h"
#include "sources.h"

namespace onnxquant {
namespace {

struct ImageLayout {
  bool has_batch = true;
  bool channels_last = false;
  int64_t channels = 3;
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

ImageLayout find_layout(const Slot& slot, const Value& input) {
  const size_t rank = slot.type.shape ? slot.type.shape->size() : 4;
  require(!slot.type.is_sequence && (rank == 3 || rank == 4), slot.describe(), " takes ",
          slot.describe_shape(), ", but images need rank 3 or 4. Give it npy or npz samples");
  ImageLayout layout{.has_batch = rank == 4};
  find_channels(slot, input, layout);
  return layout;
}

/// The recipe's geometry, with the sides that the model fixes.
Geometry fit_geometry(const ImageRecipe& recipe, const Slot& slot, const ImageLayout& layout) {
  Geometry geometry = recipe.geometry;
  const auto show = [](int64_t side, const char* free) { return side ? cat(side) : free; };
  const std::string asked =
      cat(show(geometry.size.height, "H"), 'x', show(geometry.size.width, "W"));
  size_t axis = layout.has_batch + !layout.channels_last;
  for (int64_t* side : {&geometry.size.height, &geometry.size.width}) {
    const std::optional<int64_t> fixed = slot.fixed_dim(axis++);
    if (!fixed) continue;
    require(*fixed > 0, slot.describe(), " takes ", slot.describe_shape(), ", which has no pixels");
    require(!recipe.is_from_file || *side == *fixed, "the preprocessor makes pictures of ",
            *side ? asked : "many sizes", ", but ", slot.describe(), " takes ",
            slot.describe_shape(), ". Add --resize stretch, crop or letterbox to use that size");
    require(*side == 0 || *side == *fixed, "--size ", asked, " does not fit ", slot.describe(),
            ", which takes ", slot.describe_shape(), ". The height comes first");
    *side = *fixed;
  }
  const ImageSize least{std::max<int64_t>(geometry.size.height, 1),
                        std::max<int64_t>(geometry.size.width, 1)};
  require(least.height <= limits::kImagePixels / least.width, "images cannot be resized to ",
          least.height, 'x', least.width, ": the limit is ", limits::kImagePixels / 1'000'000,
          " megapixels");
  return geometry;
}

/// What each of a channel's 256 levels becomes.
using Levels = std::array<float, 256>;

float for_channel(std::string_view what, const std::vector<float>& values, int64_t channel,
                  int64_t channels) {
  if (std::ranges::count(values, values[0]) == std::ssize(values)) return values[0];
  require(std::ssize(values) == channels, what, " has ", values.size(),
          " values, but the model takes ", counted(channels, "channel"));
  return values[channel];
}

std::vector<Levels> find_levels(const Slot& slot, const ImageRecipe& recipe, int64_t channels) {
  const bool takes_pixels = slot.type.element == DataType::kUint8;
  require(takes_pixels || is_floating(slot.type.element), slot.describe(), " takes ",
          slot.type.element, ", but images need floats or uint8. Give it npy or npz samples");
  // No default is safe: with the wrong one, the result is poor and still verifies well.
  require<UsageError>(
      takes_pixels || recipe.scale, slot.describe(),
      " takes floats, so say how pixels become numbers: --normalize imagenet, 0-1, "
      "0-255 or signed; --mean and --std; or --preprocessor "
      "preprocessor_config.json. To get what onnxquant 0.1 did, add --normalize 0-1");
  const PixelScale scale = recipe.scale.value_or(PixelScale{});
  require(!takes_pixels || scale == PixelScale{}, slot.describe(),
          " takes uint8 pixels as they are, so a scale, mean and deviation do not apply");
  std::vector<Levels> levels(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float mean = for_channel("the mean", scale.mean, channel, channels);
    const float deviation = for_channel("the deviation", scale.std, channel, channels);
    require<UsageError>(std::isfinite(mean) && std::isfinite(deviation) && deviation > 0,
                        "the mean must be finite, and the deviation above zero");
    for (int level = 0; level < 256; ++level) {
      levels[channel][level] = (static_cast<float>(level) / scale.divisor - mean) / deviation;
    }
  }
  return levels;
}

class ImageSamples : public SampleSource {
 public:
  ImageSamples(std::vector<std::string> files, const ImageRecipe& recipe, const Slot& slot,
               const Value& input)
      : files_(std::move(files)),
        slot_(slot),
        layout_(find_layout(slot, input)),
        geometry_(fit_geometry(recipe, slot, layout_)),
        levels_(find_levels(slot, recipe, layout_.channels)),
        is_bgr_(recipe.bgr) {}

  int64_t batch() const {
    return layout_.has_batch ? std::max<int64_t>(slot_.fixed_dim(0).value_or(1), 1) : 1;
  }
  size_t size() const override { return files_.size(); }
  std::string label(size_t index) const override { return files_[index]; }

  std::string advice() const override {
    if (geometry_.size.height && geometry_.size.width) return "";
    return ". The model does not state the size of its pictures; if it needs one, give --size HxW "
           "or --size-multiple N";
  }

  Feeds load(size_t index) const override {
    Tensor picture = decode(files_[index]);
    return with_context(quote(files_[index]), [&] {
      if (layout_.channels == 1) picture = to_grey(picture);
      return Feeds{{slot_.name, to_input(resize_picture(picture, geometry_))}};
    });
  }

 private:
  static Tensor decode(const std::string& path) {
    try {
      return with_context(quote(path), [&] { return read_picture(path); });
    } catch (const Error& error) {
      fail<DamagedPicture>(error.what());
    }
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
      const uint8_t* from = picture.data<uint8_t>() + (is_bgr_ ? channels - 1 - channel : channel);
      float* to = input.mutable_data<float>() + channel * (layout_.channels_last ? 1 : pixels);
      for (int64_t i = 0; i < pixels; ++i) to[i * step] = levels_[channel][from[i * channels]];
    }
    return input.cast(slot_.type.element);
  }

  std::vector<std::string> files_;
  Slot slot_;
  ImageLayout layout_;
  Geometry geometry_;
  std::vector<Levels> levels_;
  bool is_bgr_;
};

}  // namespace

Unbatched open_images(std::vector<std::string> files, const ImageOptions& options,
                      const Model& model, const Signature& signature) {
  require(signature.only_input(), "an image such as ", quote(files[0]),
          " feeds one input, but the model has ", signature.describe_inputs(),
          ". Save each sample as an npz file with an array for each input");
  const Slot& slot = *signature.only_input();
  const auto source = std::make_shared<ImageSamples>(std::move(files), make_recipe(options), slot,
                                                     *model.find_value(slot.name));
  return {source, source->batch()};
}

}  // namespace onnxquant
