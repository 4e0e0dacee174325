#include "commands.h"

namespace onnxquant {

CommandPointer make_operators_command(CLI::App& program) {
  auto command = std::make_unique<Command>(
      program, "operators", "List the operators that the executor runs", "  onnxquant operators");
  command->set_action([](Command& self) { return self.finish(operators_command()); });
  return command;
}

}  // namespace onnxquant
