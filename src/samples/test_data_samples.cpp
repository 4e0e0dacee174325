#include <filesystem>

#include "context.h"
#include "onnxquant/io/datum_file.h"
#include "sources.h"

namespace onnxquant {
namespace {

Datum fit(const Datum& datum, const Slot& slot) {
  if (!datum.is_tensor()) return datum;
  const Tensor tensor = convert(datum.tensor(), slot);
  if (!slot.is_input || slot.accepts(tensor.shape())) return tensor;
  Shape batch_of_one = tensor.shape();
  batch_of_one.insert(batch_of_one.begin(), 1);
  if (!slot.accepts(batch_of_one)) slot.fail_on_shape(tensor.shape());
  return tensor.reshaped(batch_of_one);
}

class TestDataSamples : public SampleSource {
 public:
  TestDataSamples(std::vector<std::string> folders, Signature signature)
      : folders_(std::move(folders)), signature_(std::move(signature)) {}

  size_t size() const override { return folders_.size(); }
  std::string label(size_t index) const override { return folders_[index]; }

  Feeds load(size_t index) const override {
    Feeds feeds;
    std::vector<std::string> found;
    for (size_t position = 0;; ++position) {
      const std::string name = cat("input_", position, ".pb");
      const std::string path = std::filesystem::path(folders_[index]) / name;
      std::error_code ignored;
      if (!std::filesystem::exists(path, ignored)) break;
      with_context(quote(path), [&] { add_input(path, position, feeds); });
      found.push_back(name);
    }
    with_context(quote(folders_[index]), [&] { signature_.complete(feeds, found); });
    return feeds;
  }

 private:
  /// A name in the file decides which input it is for, and failing that its number.
  void add_input(const std::string& path, size_t position, Feeds& feeds) const {
    const std::vector<Slot>& inputs = signature_.inputs();
    const Slot* slot = position < inputs.size() ? &inputs[position] : nullptr;
    const NamedDatum read = load_datum(path, slot ? slot->type : DeclaredType());
    const Slot* named = signature_.find(read.name);
    if (named && (named->is_input || !slot)) slot = named;
    require(slot, "it is named ", quote(read.name), ", and the model has only ",
            signature_.describe_inputs());
    require(read.datum.is_none() || read.datum.is_sequence() == slot->type.is_sequence,
            "it is not the kind of value that ", slot->describe(), " takes");
    require(feeds.emplace(slot->name, fit(read.datum, *slot)).second, slot->describe(),
            " is given twice");
  }

  std::vector<std::string> folders_;
  Signature signature_;
};

}  // namespace

Unbatched open_test_data(std::vector<std::string> folders, Signature signature) {
  return {std::make_shared<TestDataSamples>(std::move(folders), std::move(signature))};
}

}  // namespace onnxquant
