// The networks are planned and written as a user's are, and their work is counted by the cost model
// itself. So the rates hold for what onnxquant really emits, and for what the runtime fuses.
#include "onnxquant/runtime/profile.h"

#include <algorithm>
#include <chrono>

#include "fit.h"
#include "onnxquant/calib/calibrate.h"
#include "onnxquant/quant/emit/emit.h"
#include "onnxquant/quant/numbers/weights.h"
#include "onnxquant/quant/place/placement.h"
#include "onnxquant/quant/place/prediction.h"
#include "onnxquant/quant/targets/targets.h"
#include "onnxquant/quant/tune/tuning.h"
#include "onnxquant/support/progress.h"
#include "probes.h"

namespace onnxquant {
namespace {

/// Each round has one network of every family.
constexpr int kRounds = 40;
constexpr int kEnoughRounds = 10;
constexpr int kFewestRounds = 2;
/// A round's models are timed so often in turn, since a machine has slow spells.
constexpr int kPasses = 3;

using Layers = ProbeFamily::Layers;

/// Costs by which a layer is rewritten wherever it can be, or nowhere.
Costs steering_costs(const std::string& target, bool rewrites) {
  using enum Kernel;
  auto table = std::make_shared<CostTable>(target);
  for (const Kernel kernel :
       rewrites ? std::vector{kUnfolded, kGrouped, kMatrix, kRow} : std::vector{kWiden}) {
    table->rates[static_cast<size_t>(Arithmetic::kInt8)][static_cast<size_t>(kernel)] =
        Work{.calls = 1};
  }
  return table;
}

/// One network in all its forms.
class Probe {
 public:
  Probe(Runtime& runtime, const ProbeFamily& family, unsigned seed,
        std::vector<std::string>& refusals)
      : runtime_(runtime), refusals_(refusals), options_{.target = runtime.name()} {
    ProbeBuilder builder(seed);
    model_ = builder.finish(family.build(builder));
    sample_ = builder.sample();
    workload_.is_cold = family.is_cold;
    const Target& target = target_for(options_);
    add(*model_, {.target = &target});
    if (family.layers == Layers::kNone) return;

    QuantOptions options = options_;
    options.ranges.method = Method::kMinMax;
    options.prefer = Preference::kSize;
    options.allow_unmatched = true;
    options.costs = steering_costs(options.target, builder.toss());
    if (family.layers != Layers::kRecurrent) add_static(options, family.layers, builder);
    if (family.layers == Layers::kConvolutions) return;
    if (target.has_mode(Mode::kDynamic)) add_rounded(place_dynamic(*model_, target, options));
    if (family.layers == Layers::kRecurrent || !target.has_mode(Mode::kBlocks)) return;
    for (const int bits : {4, 8}) {
      options.blocks = {.bits = bits, .size = builder.pick<int>({32, 64, 128})};
      add_rounded(place_blocks(*model_, target, options));
    }
  }

  void time() {
    const TimingBudget budget{
        .rounds = workload_.is_cold ? 1 : 2, .turn_seconds = 3e-4, .is_cold = workload_.is_cold};
    const std::vector<std::vector<double>> seconds =
        runtime_.time(sessions_, {&sample_, 1}, budget);
    for (size_t i = 0; i < forms_.size(); ++i) {
      forms_[i].nanoseconds = std::min(forms_[i].nanoseconds, 1e9 * std::ranges::min(seconds[i]));
    }
  }

  std::vector<TimedBill> finish() {
    for (const Runtime::Session session : sessions_) runtime_.unload(session);
    return std::move(forms_);
  }

 private:
  /// All that can be integer, and then the layers alone, or some of them.
  void add_static(QuantOptions options, Layers layers, ProbeBuilder& builder) {
    const Statistics statistics = calibrate(*model_, *samples_of({sample_}));
    const auto add_plan = [&] {
      const Tuned tuned = tune_static(*model_, statistics, {}, options);
      add(*tuned.model, tuned.plan);
    };
    if (layers == Layers::kConvolutions) {
      options.overrides = {{.pattern = "not:op:MatMul,Gemm", .quantize = true}};
      add_plan();
      options.overrides.clear();
      const bool leaves_layers = builder.toss();
      model_->graph().for_each_node([&](const Node& node) {
        if (leaves_layers && node.is("Conv") && builder.toss())
          options.exclude.push_back(node.name);
      });
    }
    add_plan();
  }

  void add_rounded(Plan plan) {
    quantize_weights(*model_, plan);
    add(*model_, plan);
  }

  void add(const Model& model, const Plan& plan) {
    const bool is_float = forms_.empty();
    if (!is_float && std::ranges::all_of(plan.layers(),
                                         [](auto& layer) { return layer.has(Mode::kWeightsOnly); }))
      return;
    const std::unique_ptr<Model> written = model.clone();
    if (!is_float) emit(*written, plan);
    try {
      const Runtime::Session session = runtime_.load(*written, "a generated model");
      runtime_.run(session, sample_);
      sessions_.push_back(session);
      forms_.push_back({bill_of(model, plan, options_, workload_), HUGE_VAL});
    } catch (const Refusal& refusal) {
      // An older release lacks some kernels.
      if (is_float) throw;
      refusals_.emplace_back(refusal.what());
    }
  }

  Runtime& runtime_;
  std::vector<std::string>& refusals_;
  QuantOptions options_;
  Workload workload_;
  std::unique_ptr<Model> model_;
  Feeds sample_;
  std::vector<Runtime::Session> sessions_;
  std::vector<TimedBill> forms_;
};

}  // namespace

Profile profile_runtime(Runtime& runtime, double seconds) {
  const auto start = std::chrono::steady_clock::now();
  Profile profile;
  std::vector<std::string> refusals;
  std::vector<std::vector<TimedBill>> timed;
  Progress progress("Profiling", kRounds);
  int rounds = 0;
  for (; rounds < kRounds; ++rounds) {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    if (rounds >= kFewestRounds && spent.count() * (rounds + 1) / rounds > seconds) break;
    std::vector<Probe> probes;
    for (const ProbeFamily& family : probe_families()) {
      probes.emplace_back(runtime, family, timed.size() + probes.size(), refusals);
    }
    for (int pass = 0; pass < kPasses; ++pass) std::ranges::for_each(probes, &Probe::time);
    for (Probe& probe : probes) profile.models += std::ssize(timed.emplace_back(probe.finish()));
    progress.advance();
  }
  if (rounds < kEnoughRounds) {
    profile.warnings.push_back(cat("there was time for only ", rounds, " of ", kRounds,
                                   " rounds, so the costs are rough; raise --seconds"));
  }
  if (!refusals.empty()) {
    profile.warnings.push_back(cat("the costs leave out ", counted(std::ssize(refusals), "model"),
                                   ", since ", refusals[0]));
  }
  auto table =
      std::make_shared<CostTable>(runtime.name(), runtime.version(), this_cpu(), runtime.threads());
  fit_rates(timed, *table);
  profile.costs = std::move(table);
  return profile;
}

}  // namespace onnxquant
