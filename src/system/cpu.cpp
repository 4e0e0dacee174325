#include "onnxquant/system/cpu.h"

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace onnxquant {

std::string Cpu::describe() const {
  return name.empty() ? std::string(kind.phrase) : name + " (" + std::string(kind.phrase) + ')';
}

#ifdef __x86_64__

namespace {

struct Leaf {
  explicit Leaf(unsigned leaf, unsigned part = 0) { __get_cpuid_count(leaf, part, &a, &b, &c, &d); }

  unsigned a = 0, b = 0, c = 0, d = 0;
};

std::string brand() {
  constexpr unsigned kFirst = 0x80000002;
  const std::array leaves{Leaf(kFirst), Leaf(kFirst + 1), Leaf(kFirst + 2)};
  std::string text(reinterpret_cast<const char*>(leaves.data()), sizeof leaves);
  text.erase(std::min(text.find('\0'), text.size()));
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

/// Not by __builtin_cpu_supports(), which says no to everything under one Windows toolchain.
CpuKind kind_of_x86() {
  constexpr unsigned kZen2Model = 0x30;
  const Leaf features(7);
  if ((features.c & bit_AVX512VNNI) || (Leaf(7, 1).a & bit_AVXVNNI)) return kVnniCpu;
  if (!(features.b & bit_AVX2)) return kSseCpu;
  const unsigned signature = Leaf(1).a;
  const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
  const unsigned model = (signature >> 4 & 0xF) | (signature >> 12 & 0xF0);
  const bool is_narrow = family == 0x15 || (family == 0x17 && model < kZen2Model);
  return Leaf(0).b == signature_AMD_ebx && is_narrow ? kNarrowAvx2Cpu : kAvx2Cpu;
}

}  // namespace

Cpu this_cpu() { return {brand(), kind_of_x86()}; }

#elif defined(__aarch64__)

Cpu this_cpu() { return {.kind = kArmCpu}; }

#else

Cpu this_cpu() { return {}; }

#endif

}  // namespace onnxquant
