// Shape rules for the losses, which run by their function bodies.
#include "onnxquant/ops/operator.h"

namespace onnxquant {
namespace {

void infer_loss(ShapeContext& context) {
  const bool is_reduced = context.attributes().get_string("reduction", "mean") != "none";
  const Type& scores = context.input(0);
  context.set_output(0, scores.element, is_reduced ? Dims{} : context.input(1).shape);
  context.set_output(1, scores.element, scores.shape);
}

const OperatorFamily kFamily{
    {"NegativeLogLikelihoodLoss", infer_loss},
    {"SoftmaxCrossEntropyLoss", infer_loss},
};

}  // namespace
}  // namespace onnxquant
