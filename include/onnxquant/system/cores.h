// Internal header: not installed, and free to change.
#pragma once

namespace onnxquant::os {

/// The cores that the process may run on, and no more than its CPU quota pays for.
int usable_cores();

}  // namespace onnxquant::os
