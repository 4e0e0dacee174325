// Einsum, as a chain of matrix products.
#include "onnxquant/ops/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "core/operands.h"
#include "onnxquant/ops/linear.h"
#include "onnxquant/ops/strides.h"

namespace onnxquant {
namespace {

using Label = int;
using Labels = std::vector<Label>;
constexpr std::string_view kEllipsis = "...";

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

}  // namespace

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

namespace {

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

const OperatorFamily kFamily{
    {"Einsum", infer_einsum, run_einsum},
};

}  // namespace
}  // namespace onnxquant
