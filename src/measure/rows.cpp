#include "rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace onnxquant {
namespace {

constexpr size_t kMostValuesStudied = size_t{1} << 22;

int64_t elements_after(const Tensor& tensor, int axis) {
  return element_count(std::span(tensor.shape()).subspan(axis + 1));
}

Tensor sliced(const Tensor& floats, const View::Slice& slice) {
  const int64_t inner = elements_after(floats, slice.axis);
  const int64_t length = (slice.end - slice.begin) * inner;
  Shape shape = floats.shape();
  shape[slice.axis] = slice.end - slice.begin;
  Tensor result = Tensor::uninitialized(DataType::kFloat, shape);
  const int64_t stride = floats.dim(slice.axis) * inner;
  for (int64_t outer = 0; outer * length < result.size(); ++outer) {
    std::copy_n(floats.data<float>() + outer * stride + slice.begin * inner, length,
                result.mutable_data<float>() + outer * length);
  }
  return result;
}

Rows rows_of(const Tensor& floats, std::optional<int> axis) {
  const std::span<const float> from = floats.values<float>();
  Rows rows{static_cast<size_t>(axis ? floats.dim(*axis) : 1), {from.begin(), from.end()}};
  const size_t inner = axis ? elements_after(floats, *axis) : 1;
  for (size_t row = 0; inner > 1 && row < rows.size(); ++row) {
    const size_t first = row / inner * rows.width * inner + row % inner;
    for (size_t column = 0; column < rows.width; ++column) {
      rows.values[row * rows.width + column] = from[first + column * inner];
    }
  }
  return rows;
}

}  // namespace

void Rows::append(const Rows& other) {
  if (width == 0) width = other.width;
  if (width == other.width) values.insert(values.end(), other.values.begin(), other.values.end());
}

std::vector<float> Rows::column(size_t index) const {
  std::vector<float> result(size());
  for (size_t row = 0; row < result.size(); ++row) result[row] = values[row * width + index];
  return result;
}

Rows View::read(const Trace& trace) const {
  Rows rows;
  for (const Tensor& tensor : trace.judged[probe]) {
    const bool is_number = is_floating(tensor.type()) || is_integer(tensor.type());
    if (!is_number || (axis && *axis >= tensor.rank())) return {};
    if (slice && (slice->axis >= tensor.rank() || slice->end > tensor.dim(slice->axis))) return {};
    const Tensor floats = tensor.cast(DataType::kFloat);
    Rows more = rows_of(slice ? sliced(floats, *slice) : floats, axis);
    if (rows.width == 0) {
      rows = std::move(more);
    } else {
      rows.append(more);
    }
  }
  return rows;
}

Rows View::read(std::span<const Trace> traces) const {
  Rows rows;
  for (const Trace& trace : traces) {
    if (rows.values.size() < kMostValuesStudied) rows.append(read(trace));
  }
  return rows;
}

float median(std::vector<float> values) {
  std::erase_if(values, [](float value) { return std::isnan(value); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

size_t argmax(std::span<const float> values) {
  return std::ranges::max_element(values) - values.begin();
}

double share_of(std::span<const float> values, FunctionRef<bool(float)> test) {
  if (values.empty()) return 1;
  return static_cast<double>(std::ranges::count_if(values, test)) / values.size();
}

bool are_probabilities(std::span<const float> values) {
  constexpr float kSlack = 1e-3F;
  return std::ranges::all_of(values, [](float x) { return x >= -kSlack && x <= 1 + kSlack; });
}

bool are_distributions(const Rows& rows) {
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!(std::abs(mean_of(rows[row]) * rows.width - 1) < 0.01)) return false;
  }
  return rows.width > 1 && rows.size() > 0 && are_probabilities(rows.values);
}

double mean_of(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / std::max<size_t>(values.size(), 1);
}

double variance_of(std::span<const float> values) {
  const double mean = mean_of(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum / std::max<size_t>(values.size(), 1);
}

}  // namespace onnxquant
