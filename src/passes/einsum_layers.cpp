// Keras, JAX and einops write dense layers as Einsum, which no runtime runs as integer.
#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "onnxquant/ops/decomposition.h"
#include "onnxquant/ops/einsum.h"
#include "onnxquant/support/error.h"
#include "rewrites.h"

namespace onnxquant {
namespace {

using Labels = std::vector<int>;

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

template <class T>
std::vector<T> operator+(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The product [outer, batch, row, summed] x [batch, summed, columns].
struct Product {
  Labels data, weight, output;
  Labels outer, batch, row, summed, columns;
  /// Of the weight's axes.
  std::map<int, int64_t> sizes;

  Labels left() const { return outer + batch + row + summed; }
  Labels result() const { return outer + batch + row + columns; }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(sizes.at(label));
    return shape;
  }

  /// A matrix has a row and a column, even where the equation has none.
  bool reshapes_data() const { return summed.size() != 1 || row.empty(); }
  bool reshapes_result() const { return columns.size() != 1 || row.empty(); }
};

/// The rank that a term has if an ellipsis in it stands for one axis.
int rank_of_term(std::string_view equation, size_t index) {
  equation = equation.substr(0, equation.find('-'));
  const size_t comma = equation.find(',');
  const std::string_view term = index == 0 ? equation.substr(0, comma) : equation.substr(comma + 1);
  return std::ranges::count_if(term, [](unsigned char c) { return std::isalpha(c); }) +
         (term.find('.') != std::string_view::npos);
}

/// Sorts the axes by their part in the product. False for a diagonal, a sum over one operand
/// alone, and a product without a sum.
bool sort_axes(Product& product, const std::optional<Dims>& data_shape) {
  const Labels& data = product.data;
  if (std::set(data.begin(), data.end()).size() != data.size()) return false;
  for (size_t axis = 0; axis < data.size(); ++axis) {
    const bool is_kept = has(product.output, data[axis]);
    const auto size = product.sizes.find(data[axis]);
    if (size == product.sizes.end()) {
      if (!is_kept) return false;
      product.outer.push_back(data[axis]);
      continue;
    }
    // MatMul broadcasts its batch as Einsum does, but not the axis that it sums over.
    const std::optional<int64_t> given = data_shape ? (*data_shape)[axis].constant() : std::nullopt;
    if (!is_kept && (given ? *given != size->second : size->second == 1)) return false;
    (is_kept ? product.batch : product.summed).push_back(data[axis]);
  }
  for (const int label : product.output) {
    if (!has(data, label)) product.columns.push_back(label);
  }
  if (!product.outer.empty()) {
    product.row = {product.outer.back()};
    product.outer.pop_back();
  }
  return !product.summed.empty() &&
         (product.batch + product.summed + product.columns).size() == product.weight.size();
}

/// `data` is the index of the operand that is not the weight.
std::optional<Product> as_product(const Node& einsum, size_t data) {
  const Tensor& weight = *einsum.constant_input(1 - data);
  const std::optional<Dims>& shape = einsum.input(data)->type.shape;
  const std::string text = einsum.attributes.get_string("equation", "");
  std::vector<int> ranks(2, weight.rank());
  ranks[data] = shape ? std::ssize(*shape) : rank_of_term(text, data);
  Equation equation;
  try {
    equation = parse_equation(einsum.attributes, ranks);
  } catch (const Error&) {
    return {};  // it may be in a branch that is not taken for this rank
  }
  Product product{equation.inputs[data], equation.inputs[1 - data], equation.output};
  for (int axis = 0; axis < weight.rank(); ++axis) {
    product.sizes[product.weight[axis]] = weight.dim(axis);
  }
  if (!sort_axes(product, shape)) return {};
  // A MatMul alone is right for any rank.
  const bool needs_rank = !product.batch.empty() || product.reshapes_data() ||
                          product.reshapes_result() || product.left() != product.data ||
                          product.result() != product.output;
  if (!shape && needs_rank && text.find('.') != std::string::npos) return {};
  return product;
}

Value* transposed(NodeBuilder& build, Value* value, const Labels& from, const Labels& to) {
  if (from == to) return value;
  std::vector<int64_t> order;
  for (const int label : to) order.push_back(std::ranges::find(from, label) - from.begin());
  return build.op("Transpose", {value}, {{"perm", order}});
}

}  // namespace

bool respell_einsum(Node& einsum) {
  if (!einsum.is("Einsum") || einsum.inputs().size() != 2 || !has_form(einsum, 2)) return false;
  const size_t data = einsum.constant_input(0) ? 1 : 0;
  if (einsum.constant_input(data) || !is_weight(einsum.constant_input(1 - data))) return false;
  const std::optional<Product> found = as_product(einsum, data);
  if (!found) return false;
  const Product& product = *found;

  NodeBuilder build(einsum);
  const auto reshaped = [&](Value* value, const Shape& target) {
    return build.op("Reshape", {value, build.integers(target)});
  };
  // A 0 copies a size, and unlike -1 it does so on an empty tensor too.
  const Shape copied((product.outer + product.batch + product.row).size(), 0);
  const Shape columns = product.shape_of(product.columns);
  const int64_t depth = element_count(product.shape_of(product.summed));

  Value* weight = transposed(build, einsum.input(1 - data), product.weight,
                             product.batch + product.summed + product.columns);
  if (product.summed.size() != 1 || columns.size() != 1) {
    weight =
        reshaped(weight, product.shape_of(product.batch) + Shape{depth, element_count(columns)});
  }
  Value* x = transposed(build, einsum.input(data), product.data, product.left());
  if (product.reshapes_data()) {
    x = reshaped(x, copied + (product.row.empty() ? Shape{1, depth} : Shape{depth}));
  }
  Value* y = build.main_op("MatMul", {x, weight});
  if (product.reshapes_result()) y = reshaped(y, copied + columns);
  replace_node(einsum, *transposed(build, y, product.result(), product.output));
  return true;
}

}  // namespace onnxquant
