#include "onnxquant/support/temporary_file.h"

#include <atomic>
#include <random>

#include "onnxquant/support/error.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/paths.h"
#include "onnxquant/system/program.h"

namespace onnxquant {

std::string unique_name() {
  // Not the process id, which is the same in every container.
  static const unsigned kProcess = std::random_device()();
  static std::atomic<int> serial = 0;
  return cat("onnxquant-", kProcess, '-', serial++);
}

std::unique_ptr<MappedFile> map_temporary_file(std::string_view what, uint64_t bytes,
                                               FunctionRef<void(PieceSink)> produce) {
  const std::string folder = os::temporary_folder();
  try {
    const os::Handle file = os::create_scratch_file(os::path_in(folder, unique_name()));
    produce([&](std::string_view piece) { os::write(file, piece); });
    return std::make_unique<MappedFile>(file);
  } catch (const os::Failure& failure) {
    fail("cannot ", what, " in ", quote(folder), ": ", failure.what(), ". Set ",
         os::kSystem == os::System::kWindows ? "TMP" : "TMPDIR", " to a folder with ",
         human_bytes(bytes), " free");
  }
}

}  // namespace onnxquant
