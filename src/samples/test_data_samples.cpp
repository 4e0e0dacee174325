#include "context.h"
#include "onnxquant/io/datum_file.h"
#include "onnxquant/system/paths.h"
#include "sources.h"

namespace onnxquant {
namespace {

/// With `as_row`, the tensor is one row of a batch whose size the model fixes.
Datum fit(const Datum& datum, const Slot& slot, bool as_row) {
  if (!datum.is_tensor()) return datum;
  const Tensor tensor = convert(datum.tensor(), slot);
  const auto fits = [&](std::span<const int64_t> dims) {
    return as_row ? !dims.empty() && dims[0] == 1 && slot.accepts(dims.subspan(1), 1)
                  : slot.accepts(dims);
  };
  if (!slot.is_input || fits(tensor.shape())) return tensor;
  Shape batch_of_one = tensor.shape();
  batch_of_one.insert(batch_of_one.begin(), 1);
  if (!fits(batch_of_one)) slot.fail_on_shape(tensor.shape());
  return tensor.reshaped(batch_of_one);
}

class TestDataSamples : public SampleSource {
 public:
  TestDataSamples(std::vector<std::string> folders, Signature signature)
      : folders_(std::move(folders)), signature_(std::move(signature)) {
    if (signature_.fixed_batch() == 1) return;
    const Slot& input = signature_.inputs()[0];
    const Datum first = read(0, [](const Datum& datum, const Slot&) { return datum; })[input.name];
    is_in_rows_ = first.is_tensor() && !input.accepts(first.tensor().shape());
  }

  int64_t batch() const { return is_in_rows_ ? signature_.fixed_batch() : 1; }

  size_t size() const override { return folders_.size(); }
  std::string label(size_t index) const override { return folders_[index]; }

  Feeds load(size_t index) const override {
    return read(
        index, [&](const Datum& datum, const Slot& slot) { return fit(datum, slot, is_in_rows_); });
  }

 private:
  using Adapter = FunctionRef<Datum(const Datum&, const Slot&)>;

  Feeds read(size_t index, Adapter adapt) const {
    Feeds feeds;
    std::vector<std::string> found;
    for (size_t position = 0;; ++position) {
      const std::string name = cat("input_", position, ".pb");
      const std::string path = os::path_in(folders_[index], name);
      if (!os::exists(path)) break;
      with_context(quote(path), [&] { add_input(path, position, adapt, feeds); });
      found.push_back(name);
    }
    with_context(quote(folders_[index]), [&] { signature_.complete(feeds, found); });
    return feeds;
  }

  /// A name in the file decides which input it is for, and failing that its number.
  void add_input(const std::string& path, size_t position, Adapter adapt, Feeds& feeds) const {
    const std::vector<Slot>& inputs = signature_.inputs();
    const Slot* slot = position < inputs.size() ? &inputs[position] : nullptr;
    const NamedDatum read = load_datum(path, slot ? slot->type : DeclaredType());
    const Slot* named = signature_.find(read.name);
    if (named && (named->is_input || !slot)) slot = named;
    require(slot, "it is named ", quote(read.name),
            ", which is not the output of an operator that ", "cannot run, and the model has only ",
            signature_.describe_inputs());
    require(read.datum.is_none() || read.datum.is_sequence() == slot->type.is_sequence,
            "it is not the kind of value that ", slot->describe(), " takes");
    require(feeds.emplace(slot->name, adapt(read.datum, *slot)).second, slot->describe(),
            " is given twice");
  }

  std::vector<std::string> folders_;
  Signature signature_;
  bool is_in_rows_ = false;
};

}  // namespace

Unbatched open_test_data(std::vector<std::string> folders, Signature signature) {
  const auto source = std::make_shared<TestDataSamples>(std::move(folders), std::move(signature));
  return {source, source->batch()};
}

}  // namespace onnxquant
