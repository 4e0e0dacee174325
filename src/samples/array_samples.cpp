#include <algorithm>
#include <deque>
#include <mutex>
#include <set>

#include "array_layout.h"
#include "context.h"
#include "file_listing.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/log.h"
#include "onnxquant/system/paths.h"
#include "sources.h"

namespace onnxquant {
namespace {

/// A folder's only file is taken for a stack from this size on: it is too much for one batch.
constexpr uintmax_t kLargeFileBytes = 16 << 20;
/// Threads read neighbouring samples, so they meet in the same few stacked files.
constexpr size_t kFilesKeptOpen = 4;

struct OpenFile {
  OpenFile(const std::string& path, const Signature& signature, LayoutRules rules)
      : arrays(path), layout(lay_out(arrays, signature, rules)) {}

  ArrayFile arrays;
  ArrayLayout layout;
};

class ArraySamples : public SampleSource {
 public:
  ArraySamples(std::vector<std::string> files, bool is_stack, Signature signature)
      : files_(std::move(files)), signature_(std::move(signature)), rules_{is_stack} {
    std::set<std::string> unknown;
    while (ends_.size() < files_.size()) {
      const std::string& path = files_[ends_.size()];
      const OpenFile file =
          with_context(quote(path), [&] { return OpenFile(path, signature_, rules_); });
      unknown.insert(file.layout.unknown_names.begin(), file.layout.unknown_names.end());
      if (file.layout.is_in_rows && !rules_.force_rows) {
        // One file in rows puts them all in rows, so count again.
        rules_.force_rows = true;
        ends_.clear();
      } else {
        ends_.push_back(start_of(ends_.size()) + file.layout.samples);
      }
    }
    if (!unknown.empty()) {
      log_warning(
          cat("ignoring arrays that are neither an input of the model nor the output of an "
              "operator that cannot run: ",
              join({unknown.begin(), unknown.end()}, 5)));
    }
  }

  int64_t batch() const { return rules_.force_rows ? signature_.fixed_batch() : 1; }
  size_t size() const override { return ends_.back(); }

  Feeds load(size_t index) const override {
    const size_t number = file_of(index);
    return with_context(quote(label(index)), [&] {
      const std::shared_ptr<const OpenFile> file = open(number);
      require(file->layout.samples == samples_in(number), "the file changed while it was in use");
      Feeds feeds;
      for (const Cut& cut : file->layout.cuts) {
        feeds[cut.slot->name] =
            with_context(cut.slot->describe(), [&] { return read(cut, index - start_of(number)); });
      }
      for (const auto& [slot, sequence] : file->layout.sequences) {
        feeds[slot->name] = with_context(slot->describe(), [&] { return read(sequence, *slot); });
      }
      signature_.complete(feeds, file->layout.names);
      return feeds;
    });
  }

  std::string label(size_t index) const override {
    const size_t number = file_of(index);
    if (samples_in(number) == 1) return files_[number];
    return cat(files_[number], '[', index - start_of(number), ']');
  }

 private:
  static Tensor read(const Cut& cut, int64_t sample) {
    const int64_t rows = cut.samples == 1 ? 0 : cut.array->header().shape[0] / cut.samples;
    const Tensor stored =
        cut.samples == 1 ? cut.array->read() : cut.array->read_rows(sample * rows, rows);
    return convert(stored.reshaped(cut.shape), *cut.slot);
  }

  static Datum read(const StoredSequence& sequence, const Slot& slot) {
    std::vector<Tensor> tensors;
    tensors.reserve(sequence.items.size());
    for (const auto& [position, array] : sequence.items) {
      tensors.push_back(convert(array->read(), slot));
    }
    const Shape stack = sequence.stacked ? sequence.stacked->header().shape : Shape{0};
    require(stack[0] <= limits::kSequenceLength, "it is over the limit of ",
            limits::kSequenceLength, " tensors");
    for (int64_t row = 0; row < stack[0]; ++row) {
      const Tensor stored = sequence.stacked->read_rows(row, 1);
      tensors.push_back(convert(stored.reshaped({stack.begin() + 1, stack.end()}), slot));
    }
    return Datum::of_sequence(std::move(tensors));
  }

  size_t file_of(size_t index) const {
    return std::ranges::upper_bound(ends_, index) - ends_.begin();
  }
  size_t start_of(size_t number) const { return number == 0 ? 0 : ends_[number - 1]; }
  int64_t samples_in(size_t number) const { return ends_[number] - start_of(number); }

  std::shared_ptr<const OpenFile> open(size_t number) const {
    const auto fresh = [&] {
      return std::make_shared<OpenFile>(files_[number], signature_, rules_);
    };
    if (samples_in(number) == 1) return fresh();
    const std::lock_guard lock(mutex_);
    for (const auto& [kept, file] : open_files_) {
      if (kept == number) return file;
    }
    if (open_files_.size() == kFilesKeptOpen) open_files_.pop_front();
    return open_files_.emplace_back(number, fresh()).second;
  }

  std::vector<std::string> files_;
  Signature signature_;
  LayoutRules rules_;
  /// For each file, the number of samples up to its end.
  std::vector<size_t> ends_;
  mutable std::mutex mutex_;
  mutable std::deque<std::pair<size_t, std::shared_ptr<const OpenFile>>> open_files_;
};

}  // namespace

Unbatched open_arrays(std::vector<std::string> files, bool is_whole_set, Signature signature) {
  const std::string first = files[0];
  const bool is_large = os::file_size(first) >= kLargeFileBytes;
  const bool is_stack =
      files.size() == 1 && (is_whole_set || (is_large && !is_test_data_set(os::folder_of(first))));
  const auto source =
      std::make_shared<ArraySamples>(std::move(files), is_stack, std::move(signature));
  if (is_stack && source->size() > 1) {
    log_info(cat("taking ", quote(first), " as ", source->size(), " samples stacked on axis 0"));
  }
  return {source, source->batch()};
}

}  // namespace onnxquant
