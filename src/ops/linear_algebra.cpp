// Einsum, as a chain of matrix products, GroupedMatMul and Det.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "onnxquant/ops/arithmetic.h"
#include "onnxquant/ops/linear.h"
#include "onnxquant/ops/strides.h"
#include "operands.h"

namespace onnxquant {
namespace {

/// A letter's code, or for an axis under the ellipsis, -1 for the last, -2 for the one before...
using Label = int;
using Labels = std::vector<Label>;
constexpr std::string_view kEllipsis = "...";

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

bool has(const Labels& labels, Label label) { return std::ranges::count(labels, label) > 0; }

Labels parse_term(std::string_view term, int ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (Label label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
    } else {
      if (!std::isalpha(static_cast<unsigned char>(term[i])))
        fail("cannot read the term ", quote(term));
      labels.push_back(term[i]);
    }
  }
  return labels;
}

Equation parse_equation(const Attributes& attributes, const std::vector<int>& ranks) {
  std::string text = attributes.get_string("equation", "");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view rest = std::string_view(text).substr(0, arrow);
  require(std::ranges::count(rest, ',') + 1 == std::ssize(ranks), "the equation ", quote(text),
          " does not have ", ranks.size(), " terms");
  Equation equation;
  std::map<Label, int> counts;
  int ellipsis_rank = 0;
  for (const int rank : ranks) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), term.size() + 1));
    const int hidden = rank - parse_term(term, 0).size();
    ellipsis_rank = std::max(ellipsis_rank, hidden);
    const Labels& labels = equation.inputs.emplace_back(parse_term(term, hidden));
    require(std::ssize(labels) == rank, "the term ", quote(term), " does not fit rank ", rank);
    for (const Label label : labels) ++counts[label];
  }
  if (arrow == std::string::npos) {
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) equation.output.push_back(label);
    }
    return equation;
  }
  equation.output = parse_term(text.substr(arrow + 2), ellipsis_rank);
  for (const Label label : equation.output) {
    require(counts.erase(label), "the output of ", quote(text), " has a new or repeated letter");
  }
  return equation;
}

void infer_einsum(ShapeContext& context) {
  context.set_output(0, context.input(0).element, std::nullopt);
  std::vector<int> ranks;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (!context.shape(i)) return;
    ranks.push_back(context.shape(i)->size());
  }
  const Equation equation = parse_equation(context.attributes(), ranks);
  Dims shape;
  for (const Label label : equation.output) {
    std::optional<Dims> size = Dims{1};
    for (size_t i = 0; i < ranks.size(); ++i) {
      for (int axis = 0; axis < ranks[i]; ++axis) {
        if (equation.inputs[i][axis] != label) continue;
        size = context.broadcast(size, Dims{(*context.shape(i))[axis]});
      }
    }
    shape.push_back(size->front());
  }
  context.set_output(0, context.input(0).element, shape);
}

struct Term {
  Tensor tensor;
  Labels labels;
};

class Contraction {
 public:
  explicit Contraction(const std::vector<Term>& terms) {
    for (const Term& term : terms) {
      for (int axis = 0; axis < term.tensor.rank(); ++axis) {
        int64_t& size = sizes_.try_emplace(term.labels[axis], 1).first->second;
        size = broadcast_shape({size}, {term.tensor.dim(axis)})[0];
      }
    }
  }

  /// Reorders, takes diagonals and broadcasts, so that the axes are those of `labels`.
  Tensor arrange(const Term& term, const Labels& labels) const {
    const Shape shape = shape_of(labels);
    if (term.labels == labels && term.tensor.shape() == shape) return term.tensor;
    const Shape source_strides = strides_of(term.tensor.shape());
    Shape strides(labels.size());
    for (int axis = 0; axis < term.tensor.rank(); ++axis) {
      if (term.tensor.dim(axis) <= 1) continue;
      strides[std::ranges::find(labels, term.labels[axis]) - labels.begin()] +=
          source_strides[axis];
    }
    return copy_strided(term.tensor, shape, strides);
  }

  /// Multiplies two terms, and sums over every label that is not needed later.
  Term multiply(const Term& a, const Term& b, const Labels& needed) const {
    Labels batch, rows, columns, summed;
    for (const auto& [label, size] : sizes_) {
      const bool in_a = has(a.labels, label), in_b = has(b.labels, label);
      if (!in_a && !in_b) continue;
      (!has(needed, label) ? summed : !in_b ? rows : !in_a ? columns : batch).push_back(label);
    }
    const Tensor product =
        matmul(matrices(a, batch, rows, summed), matrices(b, batch, summed, columns));
    const Labels labels = joined(batch, rows, columns);
    return {product.reshaped(shape_of(labels)), labels};
  }

 private:
  static Labels joined(Labels first, const Labels& second, const Labels& third) {
    first.insert(first.end(), second.begin(), second.end());
    first.insert(first.end(), third.begin(), third.end());
    return first;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const Label label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  Tensor matrices(const Term& term, const Labels& batch, const Labels& rows,
                  const Labels& columns) const {
    return arrange(term, joined(batch, rows, columns))
        .reshaped({element_count(shape_of(batch)), element_count(shape_of(rows)),
                   element_count(shape_of(columns))});
  }

  std::map<Label, int64_t> sizes_;
};

void run_einsum(KernelContext& context) {
  const DataType given = context.input(0).type();
  const DataType type = is_floating(given) ? given : DataType::kInt64;
  std::vector<int> ranks(context.input_count());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = context.input(i).rank();
  const Equation equation = parse_equation(context.attributes(), ranks);
  std::vector<Term> terms(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i)
    terms[i] = {context.input(i).cast(type), equation.inputs[i]};
  // A lone term is summed by multiplying it with ones.
  if (terms.size() == 1) terms.push_back({Tensor::scalar(1.0F).cast(type), {}});
  const Contraction contraction(terms);
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = equation.output;
    for (const Term& later : std::span(terms).subspan(i + 1)) {
      needed.insert(needed.end(), later.labels.begin(), later.labels.end());
    }
    result = contraction.multiply(result, terms[i], needed);
  }
  context.set_output(0, contraction.arrange(result, equation.output).cast(given));
}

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

/// By Gaussian elimination with pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  double result = 1;
  for (int64_t k = 0; k < size; ++k) {
    double* top = matrix + k * size;
    double* pivot = top;
    for (double* row = top; row < matrix + size * size; row += size) {
      if (std::abs(row[k]) > std::abs(pivot[k])) pivot = row;
    }
    if (pivot[k] == 0) return 0;
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    result *= pivot == top ? top[k] : -top[k];
    for (double* row = top + size; row < matrix + size * size; row += size) {
      const double factor = row[k] / top[k];
      for (int64_t i = k; i < size; ++i) row[i] -= factor * top[i];
    }
  }
  return result;
}

void run_det(KernelContext& context) {
  const Tensor& input = context.input(0);
  require(input.rank() >= 2 && input.dim(-1) == input.dim(-2),
          "the input must hold square matrices, but has shape ", input.shape());
  const int64_t size = input.dim(-1);
  Tensor matrices = input.cast(DataType::kDouble).clone();
  Tensor output = Tensor::uninitialized(DataType::kDouble,
                                        Shape(input.shape().begin(), input.shape().end() - 2));
  for (int64_t i = 0; i < output.size(); ++i) {
    output.mutable_data<double>()[i] =
        determinant(matrices.mutable_data<double>() + i * size * size, size);
  }
  context.set_output(0, output.cast(input.type()));
}

const OperatorFamily kFamily{
    {"Einsum", infer_einsum, run_einsum},
    {"GroupedMatMul", infer_grouped_matmul, run_grouped_matmul},
    {"Det", infer_det, run_det},
};

}  // namespace
}  // namespace onnxquant
