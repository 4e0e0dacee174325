#include "array_layout.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "context.h"

namespace onnxquant {
namespace {

const Slot* match(const StoredArray& array, const ArrayFile& file, const Signature& signature) {
  if (const Slot* slot = signature.find(array.name())) return slot;
  // np.savez gives this name to an array that was passed without one.
  if (!array.name().empty() && (array.name() != "arr_0" || file.arrays().size() > 1))
    return nullptr;
  require(signature.inputs().size() == 1, "it holds one array without a name, but the model has ",
          signature.describe_inputs(), ". Use np.savez(file, name=array, ...)");
  return &signature.inputs()[0];
}

/// How many rows of the input's first axis the array holds, or 0 if it is not such rows.
int64_t count_rows(const Cut& cut) {
  const std::span<const int64_t> dims = cut.array->header().shape;
  if (!cut.slot->type.shape || cut.slot->type.shape->empty()) return 0;
  if (cut.slot->accepts(dims, 1)) return 1;
  return !dims.empty() && cut.slot->accepts(dims.subspan(1), 1) ? dims[0] : 0;
}

/// Returns false if the array is rows that do not fill the model's batches.
bool cut_input(Cut& cut, bool force_rows) {
  const Slot& slot = *cut.slot;
  const Shape stored = cut.shape;
  require(!slot.type.is_sequence, slot.describe(),
          " is a sequence, which NumPy's files cannot hold. Use test_data_set_*/input_N.pb");
  const int64_t rows = count_rows(cut);
  if (rows > 0 && stored.size() < slot.type.shape->size()) cut.shape.insert(cut.shape.begin(), 1);
  if (rows > 0) {
    const int64_t batch = slot.fixed_dim(0).value_or(rows);
    const bool fills = batch > 0 && rows % batch == 0;
    // A vector of the wrong length is a mistake, not a part of a batch.
    if (!fills && (batch == 0 || cut.shape.size() == 1)) slot.fail_on_shape(stored);
    cut.shape[0] = fills && !force_rows ? batch : 1;
    cut.samples = rows / cut.shape[0];
    return fills;
  }
  if (slot.accepts(stored)) return true;
  if (stored.empty() || !slot.accepts(std::span(stored).subspan(1))) slot.fail_on_shape(stored);
  cut.shape.erase(cut.shape.begin());
  cut.samples = stored[0];
  return true;
}

bool has_free_first_axis(const Cut& cut) {
  return cut.samples == 1 && !cut.shape.empty() && !(cut.slot->is_input && cut.slot->fixed_dim(0));
}

/// Whether the model's name for its first axis, or the lack of any other axis, rules out a batch.
bool lacks_batch_axis(const Slot& slot) {
  if (!slot.type.shape || slot.type.shape->empty()) return false;
  const std::string& name = slot.type.shape->front().name;
  const auto has = [&](const char* word) { return strcasestr(name.c_str(), word) != nullptr; };
  constexpr std::array kWords{"seq", "len", "time", "frame", "node", "chan", "height"};
  return !has("batch") && (slot.type.shape->size() == 1 || std::ranges::any_of(kWords, has));
}

/// Takes each row for a sample, if all arrays have as many and the model allows it.
void split_free_axis(std::vector<Cut>& cuts) {
  const auto is_stack = [&](const Cut& cut) {
    return has_free_first_axis(cut) && cut.shape[0] == cuts[0].shape[0] && cut.shape[0] > 1;
  };
  const auto may_be_batch = [](const Cut& cut) {
    return cut.slot->is_input && !lacks_batch_axis(*cut.slot);
  };
  if (!std::ranges::all_of(cuts, is_stack) || std::ranges::none_of(cuts, may_be_batch)) return;
  for (Cut& cut : cuts) cut.samples = std::exchange(cut.shape[0], 1);
}

/// Arrays whose first axis is free follow those whose number of samples is certain.
int64_t agree_on_samples(std::vector<Cut>& cuts) {
  const auto leader = std::ranges::find_if(cuts, [](const Cut& cut) { return cut.samples != 1; });
  if (leader == cuts.end()) return 1;
  const int64_t samples = leader->samples;
  const bool has_own_axis = leader->shape.size() < leader->array->header().shape.size();
  for (Cut& cut : cuts) {
    if (cut.samples == samples) continue;
    const Shape& stored = cut.array->header().shape;
    require(samples > 0 && has_free_first_axis(cut) && cut.shape[0] % samples == 0,
            "its arrays disagree on the number of samples: ", leader->slot->describe(), " has ",
            samples, ", but ", cut.slot->describe(), " has shape ", stored);
    if (has_own_axis && !cut.slot->type.shape && stored[0] == samples) {
      cut.shape.erase(cut.shape.begin());
    } else {
      cut.shape[0] /= samples;
    }
    cut.samples = samples;
  }
  return samples;
}

}  // namespace

ArrayLayout lay_out(const ArrayFile& file, const Signature& signature, LayoutRules rules) {
  ArrayLayout layout;
  Feeds given;
  for (const auto& array : file.arrays()) {
    layout.names.push_back(quote(array->name()));
    if (const Slot* slot = match(*array, file, signature)) {
      layout.cuts.push_back({array.get(), slot, array->header().shape});
      given[slot->name] = Datum();
    } else {
      layout.unknown_names.push_back(layout.names.back());
    }
  }
  signature.complete(given, layout.names);
  layout.is_in_rows = rules.force_rows;
  for (Cut& cut : layout.cuts) {
    const NpyHeader& header = cut.array->header();
    with_context(cut.slot->describe(), [&] { header.check_file_size(cut.array->size()); });
    check_convertible(header.type, *cut.slot);
    if (!cut.slot->is_input) continue;
    if (!cut_input(cut, rules.force_rows)) {
      if (signature.fixed_batch() == 1) cut.slot->fail_on_shape(header.shape);
      if (!rules.force_rows) return lay_out(file, signature, {.force_rows = true});
    }
    if (rules.force_rows && cut.slot->type.shape && count_rows(cut) == 0)
      cut.slot->fail_on_shape(header.shape);
  }
  if (rules.split_free_axis) split_free_axis(layout.cuts);
  layout.samples = agree_on_samples(layout.cuts);
  // Such a header could promise any number of samples in a few bytes.
  require(layout.samples <= 1 ||
              std::ranges::any_of(layout.cuts,
                                  [](const Cut& cut) { return element_count(cut.shape) > 0; }),
          "it is a stack of ", layout.samples, " samples without any element");
  return layout;
}

}  // namespace onnxquant
