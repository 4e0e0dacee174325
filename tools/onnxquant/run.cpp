#include "commands.h"
#include "onnxquant/pipeline/setting_values.h"

namespace onnxquant {

CommandPointer make_run_command(CLI::App& program) {
  auto command = std::make_unique<Command>(
      program, "run", "Run a model in the built-in executor; writes one npz for each sample",
      "  onnxquant run --data samples/ model.onnx outputs/");
  const auto request = std::make_shared<RunRequest>();
  command->add_argument("MODEL", "Any ONNX model", request->input);
  command->add_argument("OUTDIR", "The folder to write into", request->output_folder);
  command->add_settings({Setting::Group::kSamples, Setting::Group::kImages}, "--data");
  command->add_config_option();
  command->add_option(
      "--no-prepare", Command::Arity::kSwitch, "", "Run the graph as it is, without folding",
      [request](const std::string& text) { request->prepare = !parse_switch(text); });
  command->set_action([request](Command& self) {
    request->samples = self.settings().request.samples;
    self.require_argument("MODEL", request->input);
    self.require_argument("OUTDIR", request->output_folder);
    self.require_argument("--data", request->samples.path);
    return self.finish(run_command(*request, self.outputs()));
  });
  return command;
}

}  // namespace onnxquant
