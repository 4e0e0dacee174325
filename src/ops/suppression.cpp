// NonMaxSuppression.
#include <algorithm>
#include <cmath>

#include "core/operands.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

struct Box {
  float top, left, bottom, right;
  float area() const { return (bottom - top) * (right - left); }
};

Box read_box(const float* box, bool is_centered) {
  if (is_centered) {
    return {box[1] - box[3] / 2, box[0] - box[2] / 2, box[1] + box[3] / 2, box[0] + box[2] / 2};
  }
  return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
          std::max(box[1], box[3])};
}

bool overlaps(const Box& a, const Box& b, float iou_threshold) {
  const Box common{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                   std::min(a.right, b.right)};
  if (common.bottom <= common.top || common.right <= common.left) return false;
  return common.area() / (a.area() + b.area() - common.area()) > iou_threshold;
}

struct Suppression {
  int64_t most_boxes;
  float iou_threshold;
  std::optional<float> score_threshold;
  bool is_centered;
};

/// The boxes of one class that survive, best first.
std::vector<int64_t> suppress(const float* boxes, std::span<const float> scores,
                              const Suppression& rule) {
  // The index is negated so that the earlier of two equal scores wins.
  std::vector<std::pair<float, int64_t>> heap;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (rule.score_threshold ? scores[i] > *rule.score_threshold : !std::isnan(scores[i])) {
      heap.emplace_back(scores[i], -i);
    }
  }
  std::ranges::make_heap(heap);
  std::vector<int64_t> chosen;
  std::vector<Box> kept;
  for (; !heap.empty() && std::ssize(chosen) < rule.most_boxes; heap.pop_back()) {
    std::ranges::pop_heap(heap);
    const int64_t index = -heap.back().second;
    const Box box = read_box(boxes + index * 4, rule.is_centered);
    const auto hides = [&](const Box& other) { return overlaps(box, other, rule.iou_threshold); };
    if (std::ranges::any_of(kept, hides)) continue;
    kept.push_back(box);
    chosen.push_back(index);
  }
  return chosen;
}

void infer_non_max_suppression(ShapeContext& context) {
  const Dims scores = dims_of_rank(context, 1, 3);
  const auto most = context.has_input(2) ? context.contents(2) : Dims{0};
  const Dim per_class =
      most && most->size() == 1 ? min(scores[2], max(most->front(), 0)) : scores[2];
  const Dim count = context.data_dependent_dim(scores[0] * scores[1] * per_class);
  context.set_output(0, DataType::kInt64, Dims{count, 3});
}

void run_non_max_suppression(KernelContext& context) {
  const Tensor& boxes = context.input(0);
  const Tensor& scores = context.input(1);
  require_rank(scores, 3, "scores");
  const int64_t classes = scores.dim(1), count = scores.dim(2);
  require_shape(boxes, {scores.dim(0), count, 4}, "boxes");
  Suppression rule{};
  if (context.has_input(2)) rule.most_boxes = context.input(2).to_int();
  if (context.has_input(3)) rule.iou_threshold = context.input(3).to_double();
  if (context.has_input(4)) rule.score_threshold = context.input(4).to_double();
  rule.is_centered = context.attributes().get_int("center_point_box", 0);
  std::vector<std::vector<int64_t>> chosen(count > 0 ? scores.size() / count : 0);
  parallel_for(chosen.size(), items_per_task(count * 16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      chosen[i] = suppress(boxes.data<float>() + i / classes * count * 4,
                           scores.values<float>().subspan(i * count, count), rule);
    }
  });
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < std::ssize(chosen); ++i) {
    for (const int64_t box : chosen[i]) rows.insert(rows.end(), {i / classes, i % classes, box});
  }
  context.set_output(0, Tensor::of({std::ssize(rows) / 3, 3}, rows));
}

const OperatorFamily kFamily{
    {"NonMaxSuppression", infer_non_max_suppression, run_non_max_suppression, Role::kSelects,
     Precision::kFloat},
};

}  // namespace
}  // namespace onnxquant
