#include "commands.h"
#include "onnxquant/support/error.h"

namespace onnxquant {

CommandPointer make_dynamic_command(CLI::App& program) {
  auto command = std::make_unique<Command>(
      program, "dynamic", "Quantize weights now and activations at run time; needs no samples",
      "  onnxquant dynamic model.onnx model.int8.onnx");
  QuantizeRequest& request = command->settings().request;
  command->add_argument("IN", "The float model", request.input);
  command->add_argument("OUT", "The quantized model", request.output);
  command->add_settings({Setting::Group::kNodes, Setting::Group::kOutput});
  command->add_config_option();
  command->set_action([&request](Command& self) {
    self.require_argument("IN", request.input);
    self.require_output("OUT", request.output);
    require<UsageError>(!request.min_sqnr_db && !request.quant.keep_sqnr_db,
                        "the config file sets an SQNR, which `dynamic` has no samples to measure; ",
                        "use `onnxquant compare --min-sqnr` on the result");
    return run_reporting(self, [&] { return dynamic_command(request); });
  });
  return command;
}

}  // namespace onnxquant
