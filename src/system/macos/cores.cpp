#include "onnxquant/system/cores.h"

#include <algorithm>
#include <thread>

namespace onnxquant::os {

int usable_cores() { return std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }

}  // namespace onnxquant::os
