#include "onnxquant/compute/isa.h"

#include <gtest/gtest.h>

#include "onnxquant/system/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace onnxquant::compute {
namespace {

// A toolchain that cannot see the CPU's features would pick the baseline in silence.
TEST(Isa, TheWidestThatTheCpuHasIsThere) {
  const std::string_view widest = supported_isas().back();
#ifdef __x86_64__
  unsigned a = 0, b = 0, c = 0, d = 0;
  __get_cpuid_count(7, 0, &a, &b, &c, &d);
  EXPECT_EQ(widest, b & bit_AVX512VL ? "avx512" : b & bit_AVX2 ? "avx2" : "baseline");
  EXPECT_EQ(this_cpu().kind.code == kSseCpu.code, widest == "baseline");
#else
  EXPECT_EQ(widest, "neon");
  EXPECT_EQ(this_cpu().kind.code, kArmCpu.code);
#endif
}

}  // namespace
}  // namespace onnxquant::compute
