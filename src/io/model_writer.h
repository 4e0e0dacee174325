#pragma once

#include <string>
#include <string_view>

#include "onnxquant/ir/model.h"
#include "wire.h"

namespace ONNX_NAMESPACE {
class AttributeProto;
}

namespace onnxquant {

/// The model must outlive this, since the messages refer to its weights.
struct EncodedModel {
  Message model;
  Message external_data;
};

/// If `data_location` is not empty, large weights go into the external data, under that file name.
EncodedModel write_model(const Model& model, std::string_view data_location);

ONNX_NAMESPACE::AttributeProto write_attribute(const std::string& name, const Attribute& attribute);

}  // namespace onnxquant
