#include "onnxquant/system/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "onnxquant/system/failure.h"
#include "onnxquant/system/file.h"

// macOS's headers lack it.
extern char** environ;

namespace onnxquant::os {

struct Process::Child {
  pid_t id = -1;
  Handle channel;
};

Process::Process() : child_(std::make_unique<Child>()) {}

std::unique_ptr<Process> Process::start(const std::vector<std::string>& command) {
  // Unlike a pipe, a socket can be written without a SIGPIPE if the reader has died.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) throw last_failure();
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  std::unique_ptr<Process> process(new Process);
  process->child_->channel = Handle(ends[0]);
  const Handle theirs(ends[1]);

  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  }
  pid_t id = 0;
  const int error = posix_spawnp(&id, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) return nullptr;
  if (error != 0) throw Failure(std::error_code(error, std::generic_category()));
  process->child_->id = id;
  return process;
}

Process::~Process() {
  if (child_->id < 0) return;
  kill(child_->id, SIGKILL);
  waitpid(child_->id, nullptr, 0);
}

void Process::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = send(child_->channel.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (written < 0 && errno != EINTR) return;
    if (written > 0) bytes.remove_prefix(written);
  }
}

bool Process::read_more() {
  std::array<char, 1 << 16> block;
  const ssize_t count = ::read(child_->channel.get(), block.data(), block.size());
  if (count > 0) unread_.append(block.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::string Process::wait() {
  int status = 0;
  if (child_->id >= 0) waitpid(std::exchange(child_->id, -1), &status, 0);
  if (!WIFSIGNALED(status)) return "exit code " + std::to_string(WEXITSTATUS(status));
  return "signal " + std::to_string(WTERMSIG(status)) + " (" + strsignal(WTERMSIG(status)) + ')';
}

}  // namespace onnxquant::os
