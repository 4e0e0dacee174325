#pragma once

#include <memory>
#include <string>

#include "onnxquant/passes/prepare.h"

namespace onnxquant {

struct PreparedModel {
  std::unique_ptr<Model> model;
  PrepareSummary summary;
};

/// The start of every command that writes a model or statistics: loads and prepares the file, and
/// warns if a runtime has compiled it for its hardware.
PreparedModel load_prepared_model(const std::string& path, const PrepareOptions& options = {});

/// "'mmcv::nms' (2 nodes), 'Foo' (1 node)": what the executor cannot run, apart from the nodes
/// of that warning. Empty if there is nothing.
std::string describe_unsupported_operators(const Model& model);

}  // namespace onnxquant
