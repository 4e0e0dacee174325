#include <atomic>
#include <numeric>

#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/support/parallel.h"
#include "onnxquant/support/staged_files.h"
#include "onnxquant/support/terminal.h"
#include "testing/expectations.h"
#include "testing/scratch_folder.h"

namespace onnxquant {
namespace {

TEST(Text, JoinsPartsAndEscapesNames) {
  EXPECT_EQ(cat("a", 1, ' ', 0.5, std::vector<int64_t>{2, 3}), "a1 0.5[2, 3]");
  EXPECT_EQ(quote("a\x1b"), "'a\\x1b'");
  EXPECT_EQ(join({"a", "b", "c"}, 2), "a, b and 1 more");
  EXPECT_EQ(human_bytes(1'450'001), "1.5 MB");
}

TEST(Parallel, VisitsEachIndexOnceEvenWhenNested) {
  set_thread_count(4);
  std::vector<int> visits(1000);
  for (int round = 0; round < 50; ++round) {
    parallel_for(1000, 64, [&](int64_t begin, int64_t end) {
      parallel_for_each(end - begin, [&](int64_t offset) { ++visits[begin + offset]; });
    });
  }
  EXPECT_EQ(visits, std::vector(1000, 50));
}

TEST(Parallel, RethrowsTheEarliestError) {
  set_thread_count(4);
  EXPECT_TRUE(fails_with("piece 3;", [] {
    parallel_for_each(100, [](int64_t index) { require(index < 3, "piece ", index, ';'); });
  }));
}

TEST(AtomicFile, KeepsTheOldFileUntilCommit) {
  const ScratchFolder folder;
  write_file(folder / "out", "old");
  AtomicFile(folder / "out").write("abandoned");
  EXPECT_EQ(MappedFile(folder / "out").bytes(), "old");
  write_file(folder / "out", "new");
  EXPECT_EQ(MappedFile(folder / "out").bytes(), "new");
  EXPECT_EQ(os::names_in(folder.path()).size(), 1);
}

TEST(StagedFiles, AFailedCommitPutsTheEarlierFilesBack) {
  const ScratchFolder folder;
  write_file(folder / "old", "kept");
  {
    StagedFiles files;
    for (const char* name : {"old", "new", "old", "blocked"}) {
      files.add(folder / name, [](AtomicFile& file) { file.write("lost"); });
    }
    os::make_folders(folder / "blocked");
    EXPECT_TRUE(fails_with("blocked", [&] { files.commit([] {}); }));
  }
  EXPECT_EQ(MappedFile(folder / "old").bytes(), "kept");
  EXPECT_EQ(os::names_in(folder.path()).size(), 2);
}

TEST(Terminal, EscapesControlsAndKeepsEveryScript) {
  EXPECT_EQ(printable("a\n\x7f\xc2\x9b"), R"(a\x0a\u007f\u009b)");
  EXPECT_EQ(printable("\x9b\xc0\x9b\xed\xa0\x80\xe2\x80"), R"(\x9b\xc0\x9b\xed\xa0\x80\xe2\x80)");
  EXPECT_EQ(printable("é 層 שם 🙂"), "é 層 שם 🙂");
}

TEST(MappedFile, EvictionLosesNoBytes) {
  const ScratchFolder folder;
  const std::string text(1 << 20, 'x');
  write_file(folder / "file", text);
  const MappedFile file(folder / "file");
  evict_if_mapped(file.bytes().substr(5000));
  evict_if_mapped(text);
  EXPECT_EQ(file.bytes().find_first_not_of('x'), std::string::npos);
  EXPECT_EQ(text.find_first_not_of('x'), std::string::npos);
}

TEST(MappedFile, NamesTheCause) {
  const ScratchFolder folder;
  EXPECT_TRUE(fails_with("it is a folder", [&] { const MappedFile file(folder.path()); }));
  EXPECT_TRUE(fails_with("No such file", [&] { const MappedFile file(folder / "none"); }));
}

}  // namespace
}  // namespace onnxquant
