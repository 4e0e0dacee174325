#include <CLI/CLI.hpp>

#include "onnxquant/support/version.h"

int main(int argc, char** argv) {
  CLI::App app("Quantizes ONNX models to int8.", "onnxquant");
  app.set_version_flag("--version", std::string(onnxquant::version()));
  CLI11_PARSE(app, argc, argv);
}
