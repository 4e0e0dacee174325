#include "onnxquant/system/cores.h"

#include <sched.h>

#include <algorithm>
#include <thread>

#include "cpu_quota.h"

namespace onnxquant::os {

int usable_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::min(cores, cpu_quota().value_or(cores));
}

}  // namespace onnxquant::os
