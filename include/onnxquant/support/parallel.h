// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>

#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// 0 means every core that the process may use.
void set_thread_count(int count);
int thread_count();
/// How many threads a parallel_for would use from here: 1 inside another.
int available_threads();

/// Calls body(begin, end) on pieces of [0, count), each `grain` long but for the last. The pieces
/// do not depend on the thread count, so neither do results. A nested call runs on its caller's
/// thread. If pieces throw, the earliest piece's exception is rethrown.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

/// Calls body(index) for each index of [0, count), which are started in order.
void parallel_for_each(int64_t count, FunctionRef<void(int64_t)> body);

}  // namespace onnxquant
