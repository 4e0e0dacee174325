#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "array_file.h"
#include "fitting.h"

namespace onnxquant {

/// How one array of a file is cut into samples.
struct Cut {
  const StoredArray* array;
  const Slot* slot;
  /// The shape of each sample's share.
  Shape shape;
  int64_t samples = 1;
};

/// The tensors of a sequence: the rows of one array, or an array for each position.
struct StoredSequence {
  const StoredArray* stacked = nullptr;
  std::map<size_t, const StoredArray*> items;
};

struct ArrayLayout {
  std::vector<Cut> cuts;
  std::map<const Slot*, StoredSequence> sequences;
  int64_t samples = 1;
  /// Its rows do not make whole batches of the size that the model fixes, so each is a sample.
  bool is_in_rows = false;
  /// Quoted names: of all its arrays, and of those that the model has no use for.
  std::vector<std::string> names;
  std::vector<std::string> unknown_names;
};

struct LayoutRules {
  /// Take a first axis that the model leaves free as a stack of samples.
  bool split_free_axis = false;
  /// Cut into rows even where they make whole batches.
  bool force_rows = false;
};

/// Decides from the headers alone, and throws if the file does not fit the model.
ArrayLayout lay_out(const ArrayFile& file, const Signature& signature, LayoutRules rules);

}  // namespace onnxquant
