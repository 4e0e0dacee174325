#include "onnxquant/calib/calibrate.h"

#include <deque>
#include <mutex>

#include "onnxquant/exec/executor.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/parallel.h"
#include "onnxquant/support/progress.h"
#include "watch_list.h"

namespace onnxquant {
namespace {

/// All threads add to the same records, so that memory does not grow with their number.
class Recorder final : public Observer {
 public:
  Recorder(const Model& model, const std::vector<Watch>& watches, Statistics& statistics)
      : by_value_(model.value_id_limit()) {
    for (const Watch& watch : watches) {
      if (watch.twin) continue;
      by_value_[watch.value->id()] =
          &records_.emplace_back(statistics.tensors[watch.value->name()], watch.channel_axis);
    }
  }

  bool wants(const Value& value) const override { return by_value_[value.id()] != nullptr; }

  void on_value(const Value& value, Tensor& tensor) override {
    if (!is_floating(tensor.type())) return;
    Record& record = *by_value_[value.id()];
    const std::unique_lock lock = record.lock();
    record.statistics.add(tensor, record.channel_axis);
  }

  void on_unavailable(const Value& value) override {
    Record& record = *by_value_[value.id()];
    const std::unique_lock lock = record.lock();
    ++record.statistics.unavailable;
  }

 private:
  struct Record {
    Record(TensorStatistics& target, std::optional<int> axis)
        : statistics(target), channel_axis(axis) {}

    /// A sample that has the thread pool to itself is the only one in flight. It takes no lock,
    /// which would be held while the pool's own is taken.
    std::unique_lock<std::mutex> lock() {
      return available_threads() > 1 ? std::unique_lock<std::mutex>() : std::unique_lock(mutex);
    }

    TensorStatistics& statistics;
    std::optional<int> channel_axis;
    std::mutex mutex;
  };

  std::deque<Record> records_;
  std::vector<Record*> by_value_;
};

void copy_to_twins(const std::vector<Watch>& watches, Statistics& statistics) {
  for (const Watch& watch : watches) {
    if (!watch.twin) continue;
    TensorStatistics copy = statistics.tensors.at(watch.twin->name());
    copy.channels.reset();
    copy.channels_vary = false;
    statistics.tensors[watch.value->name()] = std::move(copy);
  }
}

}  // namespace

Statistics calibrate(const Model& model, const SampleSource& samples) {
  Statistics statistics{.samples = static_cast<int64_t>(samples.size())};
  const std::vector<Watch> watches = watch_list(model);
  Recorder recorder(model, watches, statistics);
  const Executor executor(model, {.results = std::vector<const Value*>(), .run_all_wanted = true});
  Progress progress("Calibrating", statistics.samples);
  executor.for_each_sample(samples.size(), [&](size_t index) {
    const Feeds feeds = samples.load(index);
    try {
      executor.run(feeds, &recorder);
    } catch (const Error& error) {
      fail("the model fails on the sample ", samples.label(index), ": ", error.what(),
           samples.advice());
    }
    progress.advance();
  });
  copy_to_twins(watches, statistics);
  return statistics;
}

}  // namespace onnxquant
