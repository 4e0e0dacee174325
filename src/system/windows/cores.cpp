#include "onnxquant/system/cores.h"

#include <algorithm>

#include "win32.h"

namespace onnxquant::os {

int usable_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  // The masks hold one group of at most 64 processors.
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  const int all = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  const int cores = allowed == present ? all : std::popcount(allowed);

  // A container's quota, in ten-thousandths of the whole machine.
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate{};
  QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof rate,
                            nullptr);
  if (!(rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP)) return std::max(cores, 1);
  return std::max(std::min<int>(cores, (all * rate.CpuRate + 9999) / 10000), 1);
}

}  // namespace onnxquant::os
