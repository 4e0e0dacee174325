// Internal header: not installed, and free to change.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace onnxquant {

/// CPUs on which integer arithmetic gains about as much.
struct CpuKind {
  /// As files have it.
  std::string_view code;
  std::string_view phrase;
};

inline constexpr CpuKind kVnniCpu{"x86-vnni", "x86-64 with VNNI"};
inline constexpr CpuKind kAvx2Cpu{"x86-avx2", "x86-64 with AVX2"};
/// AMD's before Zen 2, which multiply integers at half the rate of floats.
inline constexpr CpuKind kNarrowAvx2Cpu{"x86-narrow-avx2", "x86-64 with 128-bit AVX2 units"};
inline constexpr CpuKind kSseCpu{"x86-sse", "x86-64 without AVX2"};
inline constexpr CpuKind kArmCpu{"arm", "Arm"};
inline constexpr CpuKind kOtherCpu{"other", "neither x86-64 nor Arm"};
inline constexpr std::array kCpuKinds{kVnniCpu, kAvx2Cpu, kNarrowAvx2Cpu,
                                      kSseCpu,  kArmCpu,  kOtherCpu};

struct Cpu {
  /// "AMD EPYC 7551 (x86-64 with AVX2)".
  std::string describe() const;

  /// Its maker's, or empty.
  std::string name;
  CpuKind kind = kOtherCpu;
};

Cpu this_cpu();

}  // namespace onnxquant
