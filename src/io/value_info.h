#pragma once

#include <string>

#include "onnxquant/ir/type.h"

namespace ONNX_NAMESPACE {
class ValueInfoProto;
}

namespace onnxquant {

DeclaredType read_declared(const ONNX_NAMESPACE::ValueInfoProto& info);
ONNX_NAMESPACE::ValueInfoProto write_value_info(const std::string& name,
                                                const DeclaredType& declared);

/// The name under which the file declared it, or nothing.
std::string name_in_file(const DeclaredType& declared);

/// What a file can state of an inferred type.
DeclaredType declare(const Type& type);
/// An output's declaration as onnx's checker accepts it: without sizes that inference disproves,
/// which folding may expose, and on the main graph with a type and a rank.
DeclaredType declare_output(DeclaredType declared, const Type& type, bool is_main_graph);

}  // namespace onnxquant
