// Pack and Unpack, which store small codes as a stream of bits along an axis.
#include <bit>

#include "core/operands.h"
#include "onnxquant/ops/strides.h"

namespace onnxquant {
namespace {

/// Groups of codes are the digits of numbers, each of which takes `width` bits.
struct Packing {
  explicit Packing(const Attributes& attributes) {
    const int64_t bits = attributes.get_int("bits", 0);
    radix = bits >= 1 && bits <= 8 ? 1 << bits : attributes.get_int("radix");
    group = attributes.get_int("group_size", 1);
    require(radix >= 2 && radix <= 256 && group >= 1 && group < 64, "cannot pack groups of ", group,
            " in radix ", radix);
    width = std::bit_width<uint64_t>(element_count(Shape(group, radix)) - 1);
  }

  Dim words_for(const Dim& codes, DataType word) const {
    if (word != DataType::kUint8 && word != DataType::kUint32) fail_on_unsupported_type(word);
    return ceil_div(ceil_div(codes, group) * width, bit_width(word));
  }

  int64_t radix, group, width;
};

DataType word_type(const Attributes& attributes) {
  return static_cast<DataType>(
      attributes.get_int("output_type", static_cast<int64_t>(DataType::kUint8)));
}

template <class Size>
Size& packed_dim(std::vector<Size>& shape, const Attributes& attributes) {
  return shape[normalize_axis(attributes.get_int("axis", -1), shape.size())];
}

/// Swaps the packed axis with the last one.
Tensor swap_axes(const Tensor& tensor, const Attributes& attributes) {
  Shape order(tensor.rank());
  for (int axis = 0; axis < tensor.rank(); ++axis) order[axis] = axis;
  int64_t& packed = packed_dim(order, attributes);
  std::swap(packed, order.back());
  return transpose(tensor, order);
}

void infer_pack(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) {
    Dim& dim = packed_dim(*shape, attributes);
    dim = Packing(attributes).words_for(dim, word_type(attributes));
  }
  context.set_output(0, word_type(attributes), shape);
}

void run_pack(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const Packing packing(attributes);
  const Tensor codes = swap_axes(context.input(0), attributes);
  const int64_t count = codes.dim(-1);
  Shape shape = codes.shape();
  shape.back() = packing.words_for(count, word_type(attributes)).constant().value_or(-1);
  Tensor words = Tensor::zeros(word_type(attributes), shape);
  for (int64_t row = 0; row * count < codes.size(); ++row) {
    int64_t bit = row * shape.back() * bit_width(words.type());
    for (int64_t first = 0; first < count; first += packing.group) {
      uint64_t number = 0;
      for (int64_t i = std::min(first + packing.group, count) - 1; i >= first; --i) {
        number = number * packing.radix + codes.data<uint8_t>()[row * count + i];
      }
      for (int64_t i = 0; i < packing.width; ++i, ++bit) {
        words.mutable_bytes()[bit / 8] |= static_cast<char>((number >> i & 1) << bit % 8);
      }
    }
  }
  context.set_output(0, swap_axes(words, attributes));
}

void infer_unpack(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  const std::optional<Dims> count = context.contents(1);
  if (shape) {
    packed_dim(*shape, context.attributes()) =
        count && count->size() == 1 ? count->front() : context.data_dependent_dim();
  }
  context.set_output(0, DataType::kUint8, shape);
}

void run_unpack(KernelContext& context) {
  const Packing packing(context.attributes());
  const Tensor words = swap_axes(context.input(0), context.attributes());
  const int64_t count = context.input(1).to_int();
  require(packing.words_for(count, words.type()) == words.dim(-1), words.dim(-1),
          " words cannot hold exactly ", count, " codes");
  Shape shape = words.shape();
  shape.back() = count;
  Tensor codes = Tensor::uninitialized(DataType::kUint8, shape);
  for (int64_t row = 0; row * count < codes.size(); ++row) {
    int64_t bit = row * words.dim(-1) * bit_width(words.type());
    uint64_t number = 0;
    for (int64_t i = 0; i < count; ++i, number /= packing.radix) {
      if (i % packing.group == 0) {
        number = 0;
        for (int64_t place = 0; place < packing.width; ++place, ++bit) {
          number |= static_cast<uint64_t>(words.bytes()[bit / 8] >> bit % 8 & 1) << place;
        }
      }
      codes.mutable_data<uint8_t>()[row * count + i] = number % packing.radix;
    }
  }
  context.set_output(0, swap_axes(codes, context.attributes()));
}

const OperatorFamily kFamily{
    {"Pack", infer_pack, run_pack},
    {"Unpack", infer_unpack, run_unpack},
};

}  // namespace
}  // namespace onnxquant
