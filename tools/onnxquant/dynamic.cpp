#include "commands.h"
#include "onnxquant/support/log.h"

namespace onnxquant {
namespace {

/// The config file may be that of `static`.
void leave_out_static_settings(QuantizeRequest& request) {
  if (request.min_sqnr_db || request.min_agreement || request.quant.keep_sqnr_db) {
    log_warning(
        "the config file sets an SQNR or an agreement, which `dynamic` has no samples to measure; "
        "check the result "
        "with `onnxquant compare` and the same file");
  }
  request.min_sqnr_db.reset();
  request.min_agreement.reset();
  request.quant.activations.reset();
  request.quant.float_type.reset();
  std::erase_if(request.quant.overrides,
                [](const NodeOverride& each) { return !each.quantize && !each.per_channel; });
}

}  // namespace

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
    self.require_argument("OUT", request.output);
    leave_out_static_settings(request);
    return run_reporting(self, [&] { return dynamic_command(request, self.outputs()); });
  });
  return command;
}

}  // namespace onnxquant
