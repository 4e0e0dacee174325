#pragma once

#include "records.h"
#include "source_files.h"

namespace onnxquant {

/// Any attribute but a subgraph. See read_tensor() for `files`.
Attribute read_attribute(const AttributeRecord& record, SourceFiles* files);
/// The tensor that this attribute gives a Constant node.
Tensor read_constant(const AttributeRecord& record, SourceFiles* files);

}  // namespace onnxquant
