#include "commands.h"
#include "onnxquant/pipeline/setting_values.h"

namespace onnxquant {

CommandPointer make_inspect_command(CLI::App& program) {
  auto command = std::make_unique<Command>(
      program, "inspect", "Show shapes, where each unknown comes from, and what cannot be run",
      R"(  onnxquant inspect model.onnx
  onnxquant inspect --json model.onnx)");
  const auto request = std::make_shared<InspectRequest>();
  command->add_argument("MODEL", "Any ONNX model", request->input);
  command->add_switch("--json", "Print JSON", request->json);
  command->add_switch("--all", "List every tensor in the text too", request->all_values);
  command->add_option(
      "--no-prepare", Command::Arity::kSwitch, "", "Show the graph as it is, without folding",
      [request](const std::string& text) { request->prepare = !parse_switch(text); });
  command->set_action([request](Command& self) {
    self.require_argument("MODEL", request->input);
    return self.finish(inspect_command(*request));
  });
  return command;
}

}  // namespace onnxquant
