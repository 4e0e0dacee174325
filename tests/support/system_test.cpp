// The system layer, here because its tests use the helpers of the layer above.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/system/cores.h"
#include "onnxquant/system/pages.h"
#include "onnxquant/system/process.h"
#include "onnxquant/system/program.h"
#include "testing/expectations.h"
#include "testing/scratch_folder.h"

#ifdef _WIN32
#include "windows/win32.h"
#endif

namespace onnxquant::os {
namespace {

constexpr bool kIsWindows = kSystem == System::kWindows;

TEST(Paths, ALongOneInAnyScriptIsWrittenListedAndRead) {
  const ScratchFolder scratch;
  std::string folder = scratch.path();
  while (folder.size() < 800) folder = path_in(folder, "模型 🙂 " + std::string(60, 'x'));
  make_folders(folder);
  const std::string path = folder + "/./données.onnx";
  write_file(path, "old");
  write_file(path, "a\r\n\x1a\n");
  EXPECT_EQ(names_in(folder), std::vector<std::string>{"données.onnx"});
  EXPECT_EQ(MappedFile(path).bytes(), "a\r\n\x1a\n");
  EXPECT_EQ(file_size(path), 5);
  EXPECT_TRUE(is_inside(real_path(path), real_path(scratch.path())));
  EXPECT_TRUE(is_same_file(path, path_to_pass(path)));
  EXPECT_FALSE(is_same_file(path, folder));
}

TEST(Paths, OnlyARelativeOneStaysBelow) {
  EXPECT_TRUE(stays_below("a/../b"));
  EXPECT_FALSE(stays_below("a/../../b"));
  EXPECT_FALSE(stays_below("/b"));
  for (const char* path : {R"(..\b)", R"(\b)", "C:b", R"(C:\b)", R"(\\host\share\b)"}) {
    EXPECT_EQ(stays_below(path), !kIsWindows) << path;
  }
}

TEST(Paths, TwoSpellingsHaveOnePlace) {
  const ScratchFolder folder;
  make_folders(folder / "below");
  EXPECT_EQ(place_of(folder / "below/../out"), place_of(folder / "out"));
  EXPECT_NE(place_of(folder / "below/out"), place_of(folder / "out"));
  EXPECT_EQ(place_of(folder / "OUT") == place_of(folder / "out"), kSystem != System::kLinux);
}

TEST(Paths, WildcardsAreExpandedWhereNoShellDoesIt) {
  const ScratchFolder folder;
  for (const char* name : {"b.stats", "a.stats", "c.txt"}) write_file(folder / name, "");
  const std::vector found{folder / "a.stats", folder / "b.stats"};
  EXPECT_EQ(expand_wildcards(folder / "*.stats"),
            kIsWindows ? found : std::vector{folder / "*.stats"});
  EXPECT_EQ(expand_wildcards(folder / "*.npz"), std::vector{folder / "*.npz"});
}

TEST(Files, AScratchFileIsReadBackAndLeavesNothing) {
  const ScratchFolder folder;
  std::unique_ptr<MappedFile> mapped;
  {
    const Handle file = create_scratch_file(folder / "scratch");
    write(file, "kept");
    mapped = std::make_unique<MappedFile>(file);
  }
  EXPECT_EQ(mapped->bytes(), "kept");
  mapped.reset();
  EXPECT_TRUE(names_in(folder.path()).empty());
}

TEST(Files, ALockHasOneHolderAtATime) {
  const ScratchFolder folder;
  std::atomic<int> holders = 0;
  const auto take_turns = [&] {
    for (int turn = 0; turn < 10; ++turn) {
      const FileLock lock(folder / "lock");
      EXPECT_EQ(++holders, 1);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      --holders;
    }
  };
  std::thread other(take_turns);
  take_turns();
  other.join();
  EXPECT_TRUE(names_in(folder.path()).empty());
}

TEST(Pages, AnyRunOfThemIsGivenBackWhileTheRestStay) {
  char* memory = take_pages(5 * kPage);
  std::memset(memory, 7, 5 * kPage);
  give_back_pages(memory + kPage, 2 * kPage);
  give_back_pages(memory, kPage);
  EXPECT_EQ(std::count(memory + 3 * kPage, memory + 5 * kPage, 7), 2 * kPage);
  give_back_pages(memory + 3 * kPage, 2 * kPage);
}

TEST(Cores, ThereIsOneAtLeastAndNoMoreThanTheMachineHas) {
  EXPECT_GE(usable_cores(), 1);
  EXPECT_LE(usable_cores(), std::thread::hardware_concurrency());
}

TEST(Process, ReadsItsInputAndTellsHowItEnded) {
  EXPECT_EQ(Process::start({"no-such-program"}), nullptr);
  const std::unique_ptr<Process> shell =
      kIsWindows ? Process::start({"cmd", "/v:on", "/c", "set /p word=& echo !word!& exit 3"})
                 : Process::start({"sh", "-c", "read word; echo $word; exit 3"});
  ASSERT_NE(shell, nullptr);
  shell->write("hello\n");
  std::string output;
  while (const auto line = shell->read_line()) output += *line;
  EXPECT_NE(output.find("hello"), std::string::npos);
  EXPECT_EQ(shell->wait(), "exit code 3");
  shell->write("nobody reads this\n");
}

#ifdef _WIN32

TEST(Files, AnOutputThatIsHeldOpenIsRefusedAndKept) {
  const ScratchFolder folder;
  write_file(folder / "out", "old");
  {
    AtomicFile begun_before(folder / "out");
    begun_before.write("new");
    const Handle held = try_to_open(folder / "out", GENERIC_READ, FILE_SHARE_READ);
    EXPECT_TRUE(
        fails_with("another program has it open", [&] { const AtomicFile late(folder / "out"); }));
    EXPECT_TRUE(fails_with("another program has it open", [&] { begun_before.commit(); }));
  }
  EXPECT_EQ(MappedFile(folder / "out").bytes(), "old");
  EXPECT_EQ(names_in(folder.path()).size(), 1);
}

TEST(Files, ADeviceIsNoOutput) {
  EXPECT_TRUE(fails_with("not a regular file", [] { write_file("NUL", "lost"); }));
}

#endif

}  // namespace
}  // namespace onnxquant::os
