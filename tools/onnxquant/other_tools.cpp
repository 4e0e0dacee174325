// The flags of ONNX Runtime's preprocess and of ModelOpt. Each is honoured or says that it is not.

#include "commands.h"
#include "onnxquant/pipeline/setting_values.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

using enum Command::Arity;
using Text = const std::string&;

struct ForeignFlag {
  std::string_view flag;
  Command::Arity arity;
  std::string_view reason;
};

void warn_about(Command& command, std::initializer_list<ForeignFlag> flags) {
  for (const ForeignFlag& foreign : flags) {
    command.add_option(foreign.flag, foreign.arity, "", "", [foreign](Text) {
      log_warning(cat(foreign.flag, " has no effect: ", foreign.reason));
    });
  }
}

void refuse(Command& command, std::initializer_list<ForeignFlag> flags) {
  for (const ForeignFlag& foreign : flags) {
    command.add_option(foreign.flag, foreign.arity, "", "",
                       [foreign](Text) { fail<UsageError>("not supported: ", foreign.reason); });
  }
}

void add_path_flag(Command& command, std::string_view flag, std::string& path) {
  command.add_option(flag, kValue, "", "", [&path](Text text) {
    require<UsageError>(path.empty(), "the path is already given as ", quote(path));
    path = text;
  });
}

/// Names are regular expressions, and where both names and types are given, a node needs both.
void add_modelopt_selection(Command& command) {
  const auto add = [&command](std::string_view flag, Command::Handler handler) {
    command.add_option(flag, kList, "", "", std::move(handler));
  };
  // Its scripts list what to leave out, and operator types, whether or not the model has them.
  const auto set_leniently = [&command](std::string_view setting, Text pattern) {
    command.set(setting, pattern);
    command.set("allow-unmatched", "true");
  };
  add("--nodes_to_quantize", [&command](Text text) { command.set("include", "re:" + text); });
  add("--nodes_to_exclude", [=](Text text) { set_leniently("exclude", "re:" + text); });
  add("--op_types_to_exclude", [=](Text text) { set_leniently("exclude", "op:" + text); });
  // An attention stays float with its Softmax.
  command.add_option("--disable_mha_qdq", kSwitch, "", "",
                     [=](Text) { set_leniently("exclude", "op:Softmax"); });
  const auto types = std::make_shared<std::string>();
  add("--op_types_to_quantize",
      [types](Text text) { *types += (types->empty() ? "op:" : ",") + text; });
  command.after_option("--op_types_to_quantize", [=, &command] {
    const bool has_names = command.was_given("--nodes_to_quantize");
    set_leniently(has_names ? "exclude" : "include", has_names ? "not:" + *types : *types);
  });
}

/// A type that only TensorRT takes chooses that target.
void add_modelopt_types(Command& command) {
  const auto choose_tensorrt = [&command] {
    if (!command.was_given("--target")) command.set("target", "tensorrt");
  };
  command.add_option("--quantize_mode", kValue, "", "", [=, &command](Text text) {
    if (parse_name(text, {"int8", "fp8"}) == 0) return;
    choose_tensorrt();
    command.set("weights", text);
  });
  command.add_option("--high_precision_dtype", kValue, "", "", [=, &command](Text text) {
    command.set("float-type", text);
    if (text == "fp16") choose_tensorrt();
  });
}

}  // namespace

void add_onnxruntime_flags(Command& command, PreprocessRequest& request) {
  add_path_flag(command, "--input", request.input);
  add_path_flag(command, "--output", request.output);
  command.add_option("--skip_optimization", kValue, "BOOL", "Only infer shapes",
                     [&request](Text text) { request.prepare.optimize = !parse_switch(text); });
  command.add_option("--skip_symbolic_shape", kValue, "BOOL", "Do not fold inferred sizes",
                     [&request](Text text) { request.prepare.fold_shapes = !parse_switch(text); });
  command.add_option("--verbose", kValue, "LEVEL", "Above 0, log each step", [](Text text) {
    if (parse_integer(text, 0, 9) > 0) set_verbosity(Verbosity::kVerbose);
  });
  command.add_switch("--save_as_external_data", "", request.save.external_data);
  constexpr std::string_view kNeverGuesses = "shape inference always finishes, and never guesses";
  warn_about(command, {{"--skip_onnx_shape", kValue, "onnx's shape inference is never run"},
                       {"--auto_merge", kSwitch, kNeverGuesses},
                       {"--guess_output_rank", kSwitch, kNeverGuesses},
                       {"--int_max", kValue, "slice bounds are compared with the dims' own bounds"},
                       {"--all_tensors_to_one_file", kSwitch, "external data is always one file"},
                       {"--external_data_location", kValue, "the data file is named after OUT"},
                       {"--external_data_size_threshold", kValue, "the threshold is fixed"}});
}

void add_modelopt_flags(Command& command) {
  QuantizeRequest& request = command.settings().request;
  add_path_flag(command, "--output_path", request.output);
  add_path_flag(command, "--onnx_path", request.input);
  command.add_option("--calibration_data,--calibration_data_path", kValue, "", "",
                     [&command](Text text) { command.set("calib", text); });
  command.add_option("--calibration_method", kValue, "", "", [&command](Text text) {
    command.set("method", text == "max" ? "minmax" : text);
  });
  add_modelopt_types(command);
  command.add_option("--log_level", kValue, "", "", [](Text text) {
    set_verbosity(parse_choice<Verbosity>(text, {{"debug", Verbosity::kVerbose},
                                                 {"info", Verbosity::kNormal},
                                                 {"warning", Verbosity::kQuiet},
                                                 {"error", Verbosity::kQuiet}}));
  });
  command.add_switch("--use_external_data_format", "", request.save.external_data);
  add_modelopt_selection(command);
  // Weights are always stored so.
  command.add_option("--dq_only", kSwitch, "", "", [](Text) {});
  command.after_option("--onnx_path", [&command, &request] {
    if (request.output.empty()) {
      request.output = os::with_extension(request.input, ".quant.onnx");
    }
    if (request.quant.target == "tensorrt") {
      // ModelOpt's default.
      if (!request.quant.float_type) command.set("float-type", "fp16");
    } else if (!command.was_given("--target")) {
      log_warning("ModelOpt's flags do not choose the target; add --target tensorrt for TensorRT");
    }
  });

  warn_about(command, {{"--calibration_eps", kList, "calibration runs on the CPU"},
                       {"--calibration_shapes", kValue, "shapes come from the samples"},
                       {"--calibrate_per_node", kSwitch, "memory does not grow with the samples"},
                       {"--trust_calibration_data", kSwitch, "pickled data is never loaded"},
                       {"--keep_intermediate_files", kSwitch, "there are no intermediate files"},
                       {"--simplify", kSwitch, "the model is always simplified"},
                       {"--passes", kList, "the clean-up passes are fixed"},
                       {"--model_id", kValue, "shapes come from the samples"},
                       {"--input_shapes_profile", kValue, "shapes come from the samples"},
                       {"--trust_remote_code", kSwitch, "nothing is downloaded or run"},
                       {"--trt_rtx_backend", kValue, "calibration runs on the CPU"},
                       {"--mha_accumulation_dtype", kValue, "attention has the type of the rest"},
                       {"--opset", kValue, "the opset is raised only as far as the result needs"},
                       {"--log_file", kValue, "logs go to stderr"},
                       {"--trt_plugins", kList, "samples can supply a custom operator's outputs"}});
  refuse(command, {{"--calibration_cache_path", kValue, "use calibrate and --stats"},
                   {"--override_shapes", kValue, "the model's inputs are never changed"},
                   {"--direct_io_types", kSwitch, "the model's inputs are never changed"},
                   {"--op_types_to_exclude_fp16", kList, "use --float-type fp32"},
                   {"--trt_plugins_precision", kList, "custom operators are never changed"},
                   {"--use_zero_point", kValue, "zero points follow from --target"},
                   {"--target_dla", kSwitch, "there is no DLA target"},
                   {"--autotune", kSwitch, "placement follows the target's cost model"}});
}

}  // namespace onnxquant
