#include "onnxquant/compute/isa.h"

#include <atomic>
#include <cstdlib>
#include <string>

#include "kernels.h"
#include "onnxquant/support/error.h"

extern "C" {
void onnxquant_kernels_baseline(onnxquant::compute::Kernels& table);
void onnxquant_kernels_avx2(onnxquant::compute::Kernels& table);
void onnxquant_kernels_avx512(onnxquant::compute::Kernels& table);
}

namespace onnxquant::compute {
namespace {

struct Build {
  std::string_view name;
  Kernels table;
};

std::vector<Build> find_builds() {
  std::vector<Build> builds;
  onnxquant_kernels_baseline(builds.emplace_back(Build{"baseline"}).table);
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return builds;
  onnxquant_kernels_avx2(builds.emplace_back(Build{"avx2"}).table);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    onnxquant_kernels_avx512(builds.emplace_back(Build{"avx512"}).table);
  }
#endif
  return builds;
}

const std::vector<Build>& supported_builds() {
  static const std::vector<Build> builds = find_builds();
  return builds;
}

const Build& build_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Build& build : supported_builds()) {
    if (build.name == name) return build;
    names.emplace_back(build.name);
  }
  fail<UsageError>("ONNXQUANT_ISA is ", quote(name),
                   ", which is no instruction set that this CPU runs; unset it, or use one of ",
                   join(names));
}

std::atomic<const Build*> chosen_build = nullptr;

const Build& active_build() {
  if (!chosen_build) [[unlikely]] {
    const char* name = std::getenv("ONNXQUANT_ISA");
    chosen_build = name && *name ? &build_named(name) : &supported_builds().back();
  }
  return *chosen_build;
}

}  // namespace

std::vector<std::string_view> supported_isas() {
  std::vector<std::string_view> names;
  for (const Build& build : supported_builds()) names.push_back(build.name);
  return names;
}

std::string_view active_isa() { return active_build().name; }

void use_isa(std::string_view name) { chosen_build = &build_named(name); }

const Kernels& kernels() { return active_build().table; }

}  // namespace onnxquant::compute
