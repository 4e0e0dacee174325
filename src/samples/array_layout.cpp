#include "array_layout.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "context.h"

namespace onnxquant {
namespace {

const Slot* match(const StoredArray& array, const ArrayFile& file, const Signature& signature) {
  const Slot* named = signature.find(array.name());
  if (file.arrays().size() > 1 || (named && named->is_input)) return named;
  if (const Slot* only = signature.only_input()) return only;
  // np.savez gives the second name to an array that was passed without one.
  require(!array.name().empty() && array.name() != "arr_0",
          "it holds one array without a name, but the model has ", signature.describe_inputs(),
          ". Use np.savez(file, name=array, ...)");
  return named;
}

/// The sequence input for which an array is named "NAME/position", or null.
const Slot* match_item(const StoredArray& array, const Signature& signature, size_t& position) {
  const std::string& name = array.name();
  const size_t slash = name.rfind('/');
  if (slash == name.npos) return nullptr;
  const Slot* slot = signature.find(std::string_view(name).substr(0, slash));
  const char* end = name.data() + name.size();
  const bool is_numbered =
      std::from_chars(name.data() + slash + 1, end, position) == std::from_chars_result{end, {}};
  return slot && slot->type.is_sequence && is_numbered ? slot : nullptr;
}

/// A sequence is one array whose rows are its tensors, or an array for each.
void check_sequence(const Slot& slot, const StoredSequence& sequence) {
  require(!sequence.stacked || sequence.items.empty(), slot.describe(), " is given twice");
  if (sequence.stacked) {
    const Shape& shape = sequence.stacked->header().shape;
    require(!shape.empty() && (shape[0] == 0 || slot.accepts(std::span(shape).subspan(1))),
            slot.describe(), " is a sequence of ", slot.describe_shape(),
            ", but the sample has shape ", shape, ". Stack its tensors on a new first axis");
  }
  size_t expected = 0;
  for (const auto& [position, array] : sequence.items) {
    require(position == expected, "it lacks ", quote(cat(slot.name, '/', expected)));
    ++expected;
    if (!slot.accepts(array->header().shape)) slot.fail_on_shape(array->header().shape);
  }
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
  const std::string name = lower_case(slot.type.shape->front().name);
  const auto has = [&](const char* word) { return name.find(word) != name.npos; };
  constexpr std::array kWords{"seq", "len", "time", "frame", "node", "chan", "height"};
  return !has("batch") &&
         (slot.type.shape->size() == 1 || name == "t" || std::ranges::any_of(kWords, has));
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

/// Cuts an array whose first axis is free into as many samples as the `leader`, if it can be.
bool follow(const Cut& leader, Cut& cut) {
  const int64_t samples = leader.samples;
  if (cut.samples == samples) return true;
  if (samples == 0 || !has_free_first_axis(cut) || cut.shape[0] % samples != 0) return false;
  const bool has_own_axis = leader.shape.size() < leader.array->header().shape.size();
  if (has_own_axis && !cut.slot->type.shape && cut.shape[0] == samples) {
    cut.shape.erase(cut.shape.begin());
  } else {
    cut.shape[0] /= samples;
  }
  cut.samples = samples;
  return true;
}

/// Arrays whose number of samples is certain lead the others.
void agree_on_samples(ArrayLayout& layout, std::vector<Cut> spares) {
  std::vector<Cut>& cuts = layout.cuts;
  const auto leader = std::ranges::find_if(cuts, [](const Cut& cut) { return cut.samples != 1; });
  if (leader != cuts.end()) {
    layout.samples = leader->samples;
    for (Cut& cut : cuts) {
      require(follow(*leader, cut),
              "its arrays disagree on the number of samples: ", leader->slot->describe(), " has ",
              leader->samples, ", but ", cut.slot->describe(), " has shape ",
              cut.array->header().shape);
    }
    std::vector<Cut> fitting;
    for (Cut& spare : spares) {
      if (follow(*leader, spare)) fitting.push_back(spare);
    }
    spares = std::move(fitting);
  }
  require(layout.samples == 1 || layout.sequences.empty(),
          "it holds a sequence, and so one sample, but its other arrays make ", layout.samples);
  cuts.insert(cuts.end(), spares.begin(), spares.end());
}

/// Gives each array to its slot, and returns those that are spare.
std::vector<Cut> match_arrays(const ArrayFile& file, const Signature& signature,
                              ArrayLayout& layout) {
  std::vector<Cut> spares;
  Feeds given;
  for (const auto& array : file.arrays()) {
    layout.names.push_back(quote(array->name()));
    const NpyHeader& header = array->header();
    size_t position = 0;
    const Slot* sequence = match_item(*array, signature, position);
    const Slot* slot = sequence ? sequence : match(*array, file, signature);
    if (!slot) {
      layout.unknown_names.push_back(layout.names.back());
      continue;
    }
    given[slot->name] = Datum();
    if (sequence) {
      layout.sequences[slot].items[position] = array.get();
    } else if (slot->type.is_sequence) {
      layout.sequences[slot].stacked = array.get();
    } else if (!slot->is_spare) {
      layout.cuts.push_back({array.get(), slot, header.shape});
    } else if (header.type != DataType::kUndefined && is_convertible(header.type, *slot) &&
               !header.shape.empty()) {
      spares.push_back({array.get(), slot, header.shape});
    }
  }
  signature.complete(given, layout.names);
  for (const auto& [slot, sequence] : layout.sequences) check_sequence(*slot, sequence);
  return spares;
}

}  // namespace

ArrayLayout lay_out(const ArrayFile& file, const Signature& signature, LayoutRules rules) {
  ArrayLayout layout{.is_in_rows = rules.force_rows};
  std::vector<Cut> spares = match_arrays(file, signature, layout);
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
  if (rules.split_free_axis && layout.sequences.empty()) split_free_axis(layout.cuts);
  agree_on_samples(layout, std::move(spares));
  // Such a header could promise any number of samples in a few bytes.
  require(layout.samples <= 1 ||
              std::ranges::any_of(layout.cuts,
                                  [](const Cut& cut) { return element_count(cut.shape) > 0; }),
          "it is a stack of ", layout.samples, " samples without any element");
  return layout;
}

}  // namespace onnxquant
