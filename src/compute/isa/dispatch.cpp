// Dynamic dispatch: one binary holds the inner loops for several instruction sets, and Highway says
// which of them this CPU runs. Its choice is taken once for a whole table of kernels, because the
// layout of packed operands must not change between one call and the next.
#include <atomic>
#include <cstdlib>
#include <string>

#include "onnxquant/compute/isa.h"
#include "onnxquant/support/error.h"

#define HWY_TARGET_INCLUDE "isa/dispatch.cpp"
#include <hwy/foreach_target.h>

#include "packet.h"

namespace onnxquant::compute::HWY_NAMESPACE {

Build make_build() {
  Build build{HWY_TARGET == HWY_AVX3   ? "avx512"
              : HWY_TARGET == HWY_AVX2 ? "avx2"
              : HWY_TARGET_IS_NEON     ? "neon"
                                       : "baseline"};
  add_matrix_kernels(build.table);
  add_stencil_kernels(build.table);
  add_winograd_kernels(build.table);
  add_vector_kernels(build.table);
  return build;
}

}  // namespace onnxquant::compute::HWY_NAMESPACE

#if HWY_ONCE
namespace onnxquant::compute {
namespace {

HWY_EXPORT(make_build);

/// From the slowest to the fastest.
std::vector<Build> find_builds() {
  std::vector<Build> builds;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::DisableTargets(~target);
    builds.insert(builds.begin(), HWY_DYNAMIC_DISPATCH(make_build)());
  }
  hwy::DisableTargets(0);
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
  if (name == "baseline") return supported_builds().front();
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
#endif
