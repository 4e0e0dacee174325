// Col2Im, which adds up the blocks of a sliding window into an image.
#include "core/operands.h"
#include "onnxquant/ops/window.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

void infer_col2im(ShapeContext& context) {
  const Dims input = dims_of_rank(context, 0, 3);
  std::optional<Dims> shape = context.contents(1);
  const std::optional<Dims> block = context.contents(2);
  if (shape) {
    const bool is_known = block && product(*block).lower_bound() > 0;
    shape->insert(shape->begin(), {input[0], is_known ? floor_div(input[1], product(*block))
                                                      : context.unknown_dim()});
  }
  context.set_output(0, context.input(0).element, shape);
}

void run_col2im(KernelContext& context) {
  const Tensor& input = context.input(0);
  require_rank(input, 3, "the input");
  const Shape image = context.input(1).to_ints(), block = context.input(2).to_ints();
  require(!image.empty() && image.size() == block.size(), "blocks of ", block,
          " do not fit an image of ", image);
  const int64_t pixels = element_count(image), taps = element_count(block);
  const Window window = sliding_window(context.attributes(), image, block);
  const int64_t blocks = element_count(window.output);
  require(taps > 0 && input.dim(1) % taps == 0 && input.dim(2) == blocks, "an input of shape ",
          input.shape(), " does not hold ", blocks, " blocks of ", block);
  const int64_t channels = input.dim(1) / taps;
  Tensor output = Tensor::zeros(input.type(), image_shape(input.dim(0), channels, image));
  context.set_output(0, output);
  if (input.size() == 0) return;
  const std::vector<WindowRun> runs = window_runs(window);
  const int64_t stride = window.strides.back();
  parallel_for(input.dim(0) * channels, items_per_task(taps * blocks),
               [&](int64_t begin, int64_t end) {
                 for (int64_t plane = begin; plane < end; ++plane) {
                   for (const WindowRun& run : runs) {
                     const float* source =
                         input.data<float>() + (plane * taps + run.tap) * blocks + run.output;
                     float* target = output.mutable_data<float>() + plane * pixels + run.input;
                     for (int64_t i = 0; i < run.count; ++i) target[i * stride] += source[i];
                   }
                 }
               });
}

const OperatorFamily kFamily{
    {"Col2Im", infer_col2im, run_col2im, Role::kFloatOnly, Precision::kFloat},
};

}  // namespace
}  // namespace onnxquant
