#include "onnxquant/system/process.h"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "onnxquant/system/paths.h"
#include "win32.h"

namespace onnxquant::os {
namespace {

/// As the C runtime reads it back: backslashes are special only before a quote.
std::string quoted_argument(const std::string& argument) {
  if (!argument.empty() && argument.find_first_of(" \t\n\"") == argument.npos) return argument;
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char c : argument) {
    if (c == '"') text.append(backslashes + 1, '\\');
    backslashes = c == '\\' ? backslashes + 1 : 0;
    text += c;
  }
  return text.append(backslashes, '\\') + '"';
}

/// Empty if there is none. CreateProcess would look in the working folder first.
std::string find_program(const std::string& name) {
  const std::string file = extension_of(name).empty() ? name + ".exe" : name;
  // The Store's Python is a link that only CreateProcess can follow.
  const auto is_there = [](const std::string& path) {
    return GetFileAttributesW(widen(path).c_str()) != INVALID_FILE_ATTRIBUTES;
  };
  if (name_of(file) != file) return is_there(file) ? file : "";
  const wchar_t* variable = _wgetenv(L"PATH");
  std::string folders = narrow(variable ? variable : L"") + ';';
  std::erase(folders, '"');
  for (size_t begin = 0, end = 0; (end = folders.find(';', begin)) != folders.npos;
       begin = end + 1) {
    const std::string path = path_in(folders.substr(begin, end - begin), file);
    if (end > begin && is_there(path)) return path;
  }
  return "";
}

struct Pipe {
  Pipe() {
    constexpr DWORD kBytes = 1 << 20;
    HANDLE out = nullptr;
    HANDLE in = nullptr;
    check(CreatePipe(&out, &in, nullptr, kBytes));
    reader = own(out);
    writer = own(in);
  }

  Handle reader;
  Handle writer;
};

HANDLE inheritable(const Handle& handle) {
  check(SetHandleInformation(raw(handle), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT));
  return raw(handle);
}

}  // namespace

struct Process::Child {
  Handle process;
  /// A virtual environment's python.exe only starts the real one, which has to go with it.
  Handle job;
  Handle input;
  Handle output;
};

Process::Process() : child_(std::make_unique<Child>()) {}

std::unique_ptr<Process> Process::start(const std::vector<std::string>& command) {
  const std::string program = find_program(command[0]);
  if (program.empty()) return nullptr;
  std::wstring line = widen(quoted_argument(program));
  for (size_t i = 1; i < command.size(); ++i) line += L' ' + widen(quoted_argument(command[i]));

  Pipe input;
  Pipe output;
  STARTUPINFOW streams{.cb = sizeof streams, .dwFlags = STARTF_USESTDHANDLES};
  streams.hStdInput = inheritable(input.reader);
  streams.hStdOutput = streams.hStdError = inheritable(output.writer);
  PROCESS_INFORMATION started{};
  check(CreateProcessW(widen(program).c_str(), line.data(), nullptr, nullptr, TRUE,
                       CREATE_SUSPENDED, nullptr, nullptr, &streams, &started));
  const Handle thread = own(started.hThread);
  std::unique_ptr<Process> process(new Process);
  *process->child_ = {own(started.hProcess), own(CreateJobObjectW(nullptr, nullptr)),
                      std::move(input.writer), std::move(output.reader)};
  AssignProcessToJobObject(raw(process->child_->job), started.hProcess);
  ResumeThread(raw(thread));
  return process;
}

Process::~Process() {
  // The output ends when the last of them has gone, and no longer holds its files.
  TerminateJobObject(raw(child_->job), 1);
  TerminateProcess(raw(child_->process), 1);
  child_->input = Handle();
  while (read_more()) unread_.clear();
  WaitForSingleObject(raw(child_->process), INFINITE);
}

void Process::write(std::string_view bytes) const {
  try {
    os::write(child_->input, bytes);
  } catch (const Failure&) {
    return;
  }
}

bool Process::read_more() {
  std::array<char, 1 << 16> block;
  DWORD count = 0;
  if (!ReadFile(raw(child_->output), block.data(), block.size(), &count, nullptr)) return false;
  unread_.append(block.data(), count);
  return true;
}

std::string Process::wait() {
  WaitForSingleObject(raw(child_->process), INFINITE);
  DWORD code = 0;
  GetExitCodeProcess(raw(child_->process), &code);
  // A crash has a code such as 0xC0000005.
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), code >> 31 ? "exit code 0x%lX" : "exit code %lu", code);
  return text.data();
}

}  // namespace onnxquant::os
