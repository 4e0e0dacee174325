#include "onnxquant/system/program.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

namespace onnxquant::os {

void start_program() { std::signal(SIGXFSZ, SIG_IGN); }

void survive_closed_pipes() { std::signal(SIGPIPE, SIG_IGN); }

std::vector<std::string> expand_wildcards(const std::string& argument) { return {argument}; }

bool has_terminal() { return isatty(STDERR_FILENO) != 0; }

bool write_output(std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() &&
         std::fflush(stdout) == 0;
}

}  // namespace onnxquant::os
