#include "commands.h"

namespace onnxquant {

CommandPointer make_merge_command(CLI::App& program) {
  auto command =
      std::make_unique<Command>(program, "merge", "Join the statistics of shards",
                                "  onnxquant merge part1.stats part2.stats --output model.stats");
  const auto inputs = std::make_shared<std::vector<std::string>>();
  std::string& output = command->settings().request.output;
  command->add_arguments("STATS", "Files from calibrate or merge", *inputs);
  command->add_option("-o,--output", Command::Arity::kValue, "STATS", "The file to write",
                      [&output](const std::string& text) { output = text; });
  command->set_action([inputs, &output](Command& self) {
    self.require_argument("--output", output);
    return self.finish(merge_command(*inputs, output, self.outputs()));
  });
  return command;
}

}  // namespace onnxquant
