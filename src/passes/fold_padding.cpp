#include "rewrites.h"

namespace onnxquant {
namespace {

/// A Pad's amounts for all of `rank` axes, starts then ends; empty unless it adds zeros.
std::vector<int64_t> zero_padding(const Node& pad, int rank) {
  if (pad.attributes.get_string("mode", "constant") != "constant" || !pad.constant_input(1))
    return {};
  const Tensor* value = pad.constant_input(2);
  if (pad.input(2) && !(value && value->size() == 1 && value->to_double() == 0)) return {};
  std::vector<int64_t> amounts = pad.constant_input(1)->to_ints();
  if (!pad.input(3)) return amounts;
  if (!pad.constant_input(3) || 2 * pad.constant_input(3)->size() != std::ssize(amounts)) return {};
  const std::vector<int64_t> axes = pad.constant_input(3)->to_ints();
  std::vector<int64_t> all(2 * rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i] < -rank || axes[i] >= rank) return {};
    const int axis = normalize_axis(axes[i], rank);
    all[axis] = amounts[i];
    all[rank + axis] = amounts[axes.size() + i];
  }
  return all;
}

}  // namespace

bool fold_padding(Node& conv) {
  if (!conv.is("Conv") || !has_form(conv, 2) || !conv.input(1)->type.shape) return false;
  const Node* pad = conv.input(0)->producer();
  const std::string mode = conv.attributes.get_string("auto_pad", "NOTSET");
  const int rank = static_cast<int>(conv.input(1)->type.shape->size());
  if (!pad || !pad->is("Pad") || !pad->input(0) || (mode != "NOTSET" && mode != "VALID") ||
      rank < 3) {
    return false;
  }
  const std::vector<int64_t> added = zero_padding(*pad, rank);
  std::vector<int64_t> pads(2 * (rank - 2));
  if (mode == "NOTSET") pads = conv.attributes.get_ints("pads", pads);
  if (std::ssize(added) != 2 * rank || std::ssize(pads) != 2 * (rank - 2)) return false;
  auto amount = pads.begin();
  for (int i = 0; i < 2 * rank; ++i) {
    const bool is_spatial = i % rank >= 2;
    if (is_spatial ? added[i] < 0 || __builtin_add_overflow(*amount, added[i], &*amount)
                   : added[i] != 0) {
      return false;
    }
    if (is_spatial) ++amount;
  }
  conv.attributes.erase("auto_pad");
  conv.attributes.set("pads", pads);
  replace_input(conv, 0, pad->input(0));
  return true;
}

}  // namespace onnxquant
