// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/ir/datum.h"
#include "onnxquant/support/error.h"

namespace onnxquant {

/// Stands for a value that depends on a node that cannot run. Only kernels with subgraphs meet it:
/// they pass it on, so that what does not depend on it is still computed.
const Datum& unavailable();
bool is_unavailable(const Datum& datum);

/// Thrown by such a kernel when it cannot go on without the value.
class UnavailableInput : public UnsupportedError {
 public:
  UnavailableInput() : UnsupportedError("it depends on a node that cannot run") {}
};

/// Returns its argument, or throws UnavailableInput.
Datum needed(const Datum& datum);

}  // namespace onnxquant
