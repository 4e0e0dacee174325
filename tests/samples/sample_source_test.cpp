#include "onnxquant/samples/sample_source.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <thread>

#include "onnxquant/samples/npz.h"
#include "testing/expectations.h"
#include "testing/scratch_folder.h"

namespace onnxquant {
namespace {

TEST(SampleSource, TheSpreadIsTheSameEverywhere) {
  EXPECT_EQ(spread_indices(100, 5), (std::vector<size_t>{17, 34, 51, 60, 85}));
  EXPECT_EQ(spread_indices(3, 9), (std::vector<size_t>{0, 1, 2}));
  EXPECT_TRUE(spread_indices(0, 4).empty());
}

TEST(SampleSource, TheSpreadCoversEveryStretchAndEveryPhaseOfAPeriod) {
  for (const size_t most : {2, 8, 20, 100}) {
    for (size_t count = 2 * most; count <= 40 * most; count += most - 1) {
      const std::vector<size_t> indices = spread_indices(count, most);
      ASSERT_EQ(indices.size(), most);
      for (size_t i = 0; i < most; ++i) {
        EXPECT_TRUE(indices[i] >= i * count / most && indices[i] < (i + 1) * count / most);
      }
      for (size_t period = 2; period <= std::clamp<size_t>(most / 3, 2, 16); ++period) {
        std::set<size_t> phases;
        for (const size_t index : indices) phases.insert(index % period);
        EXPECT_EQ(phases.size(), period) << most << " of " << count;
      }
    }
  }
}

TEST(SampleSource, ThreadsReadStackedFilesInAnyOrder) {
  constexpr int64_t kFiles = 7;
  constexpr int64_t kRows = 5;
  const ScratchFolder folder;
  for (int64_t file = 0; file < kFiles; ++file) {
    std::vector<int64_t> rows(kRows);
    std::iota(rows.begin(), rows.end(), file * kRows);
    write_npz(folder / cat(file, ".npz"), {{"x", Tensor::of<int64_t>({kRows, 1}, rows)}});
  }
  const Model model;
  model.graph().add_input("x").declared = {DataType::kInt32, {{{1, ""}, {1, ""}}}};
  const OpenedSamples opened = open_samples({.path = folder.path()}, model);
  ASSERT_EQ(opened.source->size(), kFiles * kRows);
  EXPECT_EQ(opened.files_used, kFiles);
  EXPECT_EQ(opened.source->label(7), folder / "1.npz[2]");

  std::vector<std::jthread> threads;
  for (const int64_t step : {1, 2, 11, 34}) {
    threads.emplace_back([&opened, step] {
      for (int64_t i = 0; i < kFiles * kRows; ++i) {
        const int64_t index = i * step % (kFiles * kRows);
        EXPECT_EQ(opened.source->load(index).at("x").tensor().to_int(), index);
      }
    });
  }
}

TEST(SampleSource, AModelWithoutInputsNeedsNoFile) {
  const ScratchFolder folder;
  const OpenedSamples opened = open_samples({.path = folder.path()}, Model());
  ASSERT_EQ(opened.source->size(), 1);
  EXPECT_TRUE(opened.source->load(0).empty());
}

}  // namespace
}  // namespace onnxquant
