// Operators that pick elements by index or by a mask.

#include <algorithm>

#include "core/index_offsets.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

void infer_gather(ShapeContext& context) {
  std::optional<Dims> shape;
  if (context.shape(0) && context.shape(1)) {
    shape = with_axis_replaced(*context.shape(0), context.attributes().get_int("axis", 0),
                               *context.shape(1));
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_gather(KernelContext& context) {
  const Tensor& indices = context.input(1);
  context.set_output(0, take(context.input(0), context.attributes().get_int("axis", 0),
                             indices.to_ints(), indices.shape()));
}

void infer_gather_elements(ShapeContext& context) {
  std::optional<Dims> shape = context.input(1).shape;
  if (!shape && context.shape(0)) shape = context.unknown_dims(context.shape(0)->size());
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_gather_elements(KernelContext& context) {
  const Tensor& data = context.input(0);
  const int64_t axis = context.attributes().get_int("axis", 0);
  context.set_output(0, gather_runs(data, element_runs(data.shape(), context.input(1), axis)));
}

void infer_gather_nd(ShapeContext& context) {
  const Dims* data = context.shape(0);
  const Dims* indices = context.shape(1);
  std::optional<Dims> shape;
  if (data && indices && !indices->empty() && indices->back().constant()) {
    const int64_t batch_dims = context.attributes().get_int("batch_dims", 0);
    const int64_t width = *indices->back().constant();
    require(batch_dims >= 0 && width >= 0 && width <= std::ssize(*data) - batch_dims,
            "the indices do not fit the data");
    shape.emplace(indices->begin(), indices->end() - 1);
    shape->insert(shape->end(), data->begin() + batch_dims + width, data->end());
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_gather_nd(KernelContext& context) {
  const Tensor& data = context.input(0);
  const int64_t batch_dims = context.attributes().get_int("batch_dims", 0);
  context.set_output(0, gather_runs(data, tuple_runs(data.shape(), context.input(1), batch_dims)));
}

// The positions below `limit`, in row-major order.
std::vector<int64_t> true_positions(const Tensor& mask, int64_t limit) {
  const Tensor flags = mask.cast(DataType::kBool);
  const bool* flag = flags.data<bool>();
  std::vector<int64_t> positions;
  for (int64_t i = 0, end = std::min(limit, mask.size()); i < end; ++i) {
    if (flag[i]) positions.push_back(i);
  }
  return positions;
}

void infer_non_zero(ShapeContext& context) {
  const Dims* shape = context.shape(0);
  // For a scalar ONNX gives no rows and ONNX Runtime one.
  const Dim rows = shape && !shape->empty() ? std::ssize(*shape) : context.unknown_dim();
  const Dim count = context.data_dependent_dim(shape ? product(*shape) : kNoUpperBound);
  context.set_output(0, DataType::kInt64, Dims{rows, count});
}

void run_non_zero(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Shape shape = input.rank() > 0 ? input.shape() : Shape{1};
  std::vector<int64_t> positions = true_positions(input, input.size());
  const int64_t count = std::ssize(positions);
  Tensor result = context.make_output(0, DataType::kInt64, {std::ssize(shape), count});
  for (int64_t axis = std::ssize(shape); axis-- > 0;) {
    int64_t* row = result.mutable_data<int64_t>() + axis * count;
    for (int64_t i = 0; i < count; ++i) {
      row[i] = positions[i] % shape[axis];
      positions[i] /= shape[axis];
    }
  }
}

void infer_compress(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (!context.attributes().has("axis")) shape = Dims{shape ? product(*shape) : kNoUpperBound};
  if (shape) {
    Dim& dim =
        (*shape)[normalize_axis(context.attributes().get_int("axis", 0), std::ssize(*shape))];
    dim = context.data_dependent_dim(context.shape(1) ? min(dim, product(*context.shape(1))) : dim);
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_compress(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Tensor data = context.attributes().has("axis") ? input : input.reshaped({input.size()});
  const int64_t axis = context.attributes().get_int("axis", 0);
  const std::vector<int64_t> kept = true_positions(context.input(1), data.dim(axis));
  context.set_output(0, take(data, axis, kept, {std::ssize(kept)}));
}

const OperatorFamily kFamily{
    {"Gather", infer_gather, run_gather, Role::kMovesValues, Precision::kAny},
    {"GatherElements", infer_gather_elements, run_gather_elements, Role::kMovesValues,
     Precision::kAny},
    {"GatherND", infer_gather_nd, run_gather_nd, Role::kMovesValues, Precision::kAny},
    {"NonZero", infer_non_zero, run_non_zero, Role::kSelects, Precision::kAny},
    {"Compress", infer_compress, run_compress, Role::kSelects, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
