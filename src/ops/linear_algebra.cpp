// GroupedMatMul and Det.
#include <algorithm>
#include <map>

#include "core/operands.h"
#include "onnxquant/compute/linear_algebra.h"
#include "onnxquant/ops/arithmetic.h"
#include "onnxquant/ops/linear.h"
#include "onnxquant/ops/strides.h"

namespace onnxquant {
namespace {

void infer_grouped_matmul(ShapeContext& context) {
  Dims shape = dims_of_rank(context, 2, 2);
  shape.push_back(dims_of_rank(context, 1, 3)[context.attributes().get_int("transB", 0) ? 1 : 2]);
  context.set_output(0, context.input(0).element, shape);
}

void run_grouped_matmul(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Tensor& weights = context.input(1);
  const Tensor& choices = context.input(2);
  require_rank(weights, 3, "weights");
  require_rank(choices, 2, "group_indices");
  const bool is_transposed = context.attributes().get_int("transB", 0);
  const int64_t width = weights.dim(is_transposed ? 1 : 2);
  require_shape(input, {choices.dim(0), weights.dim(is_transposed ? 2 : 1)}, "the input");
  if (context.has_input(3)) require_shape(context.input(3), {weights.dim(0), width}, "the bias");
  Tensor output = context.make_output(0, input.type(), {choices.dim(0), choices.dim(1), width});
  std::map<int64_t, std::vector<int64_t>> places_of_group;
  for (int64_t place = 0; const int64_t group : choices.to_ints()) {
    require(group >= 0 && group < weights.dim(0), "there is no group ", group);
    places_of_group[group].push_back(place++);
  }
  const auto row = [](const Tensor& tensor, int64_t i) { return slice_axis(tensor, 0, i, i + 1); };
  for (const auto& [group, places] : places_of_group) {
    std::vector<Tensor> tokens;
    for (const int64_t place : places) tokens.push_back(row(input, place / choices.dim(1)));
    Tensor y = matmul(concatenate(tokens, 0), row(weights, group), false, is_transposed);
    if (context.has_input(3)) y = combine(compute::Binary::kAdd, y, row(context.input(3), group));
    const size_t bytes = y.bytes().size() / places.size();
    for (size_t i = 0; i < places.size(); ++i) {
      std::ranges::copy(y.bytes().substr(i * bytes, bytes),
                        output.mutable_bytes() + places[i] * bytes);
    }
  }
}

void infer_det(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  require(!shape || shape->size() >= 2, "the input is no matrix");
  if (shape) shape->resize(shape->size() - 2);
  context.set_output(0, context.input(0).element, shape);
}

void run_det(KernelContext& context) {
  const Tensor& input = context.input(0);
  require(input.rank() >= 2 && input.dim(-1) == input.dim(-2),
          "the input must hold square matrices, but has shape ", input.shape());
  const int64_t size = input.dim(-1);
  const Tensor matrices = input.cast(DataType::kDouble);
  Tensor output = Tensor::uninitialized(DataType::kDouble,
                                        Shape(input.shape().begin(), input.shape().end() - 2));
  for (int64_t i = 0; i < output.size(); ++i) {
    output.mutable_data<double>()[i] =
        compute::determinant(matrices.data<double>() + i * size * size, size);
  }
  context.set_output(0, output.cast(input.type()));
}

const OperatorFamily kFamily{
    {"GroupedMatMul", infer_grouped_matmul, run_grouped_matmul},
    {"Det", infer_det, run_det},
};

}  // namespace
}  // namespace onnxquant
