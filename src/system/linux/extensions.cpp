#include "posix/extensions.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

namespace onnxquant::os {

Handle open_unnamed(const std::string& folder, mode_t mode) {
  if (access("/proc/self/fd", F_OK) != 0) return Handle();
  return Handle(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
}

bool give_name(const Handle& unnamed, const std::string& path) {
  const std::string link = "/proc/self/fd/" + std::to_string(unnamed.get());
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool exchange_files(const std::string& a, const std::string& b) {
#ifdef RENAME_EXCHANGE
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#else
  // musl has neither name.
  constexpr int kExchange = 2;
  return syscall(SYS_renameat2, AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), kExchange) == 0;
#endif
}

}  // namespace onnxquant::os
