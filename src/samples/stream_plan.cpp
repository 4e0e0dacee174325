// Names and wiring only suggest states. A run of the model shows which of them fit.
#include <algorithm>
#include <climits>
#include <functional>

#include "onnxquant/exec/executor.h"
#include "stream.h"

namespace onnxquant {
namespace {

using Sign = StateLink::Sign;

bool is_users(const StateLink& link) { return link.sign == Sign::kUser; }

/// A free axis is as long as the sample's axis of the same name, or else `otherwise`.
Tensor zeros_for(const Slot& slot, const Signature& signature, const Feeds& feeds,
                 int64_t otherwise) {
  require(slot.type.shape.has_value(), "nothing is given for ", slot.describe(),
          ", whose shape the model does not state. Put its first value in the first sample");
  std::map<std::string, int64_t> named;
  for (const Slot& input : signature.inputs()) {
    const auto fed = feeds.find(input.name);
    if (fed == feeds.end() || !fed->second.is_tensor() || !input.type.shape) continue;
    const Shape& shape = fed->second.tensor().shape();
    for (size_t axis = 0; axis < std::min(shape.size(), input.type.shape->size()); ++axis) {
      named.emplace((*input.type.shape)[axis].name, shape[axis]);
    }
  }
  named.erase("");
  Shape shape;
  for (const DeclaredDim& dim : *slot.type.shape) {
    const int64_t free = named.try_emplace(dim.name, otherwise).first->second;
    shape.push_back(slot.fixed_dim(shape.size()).value_or(free));
  }
  return Tensor::zeros(slot.type.element, shape);
}

class Trial {
 public:
  Trial(const Model& model, const Signature& signature, Feeds given)
      : graph_(model.graph()), signature_(signature), executor_(model), given_(std::move(given)) {}

  StreamPlan plan(StateLinks links) {
    run_first(links);
    if (has_growing_cache(without_placeholders(links), feeds_, outputs_)) {
      std::erase_if(links, std::not_fn(is_users));
    }
    std::erase_if(links, [&](const StateLink& link) {
      require(!is_users(link) || fits(link), "cannot feed ", describe({link}),
              ": a state keeps its type and shape from step to step, but ",
              describe_datum(feeds_, link.input), " became ",
              describe_datum(outputs_, link.output));
      return !fits(link);
    });
    auto [pairs, ambiguous] = pair_states(std::move(links));
    if (!settles(pairs)) {
      std::erase_if(pairs, std::not_fn(is_users));
      require(settles(pairs), "cannot feed ", describe(pairs),
              ": a state keeps its shape from step to step, and a cache that grows must be in the "
              "samples");
      ambiguous.clear();
    }
    StreamPlan plan{.pairs = pairs, .ambiguous = ambiguous};
    for (const StateLink& pair : pairs) {
      const Tensor& first = feeds_.at(pair.input).tensor();
      plan.initial[pair.input] = Tensor::zeros(first.type(), first.shape());
      plan.state_bytes += outputs_.at(pair.output).tensor().bytes().size();
    }
    return plan;
  }

 private:
  static std::string describe_datum(const Feeds& feeds, const std::string& name) {
    const auto found = feeds.find(name);
    if (found == feeds.end() || !found->second.is_tensor()) return "no tensor that can be computed";
    return cat(found->second.tensor().type(), ' ', found->second.tensor().shape());
  }

  Feeds run(const Feeds& feeds) const {
    const std::vector<std::optional<Datum>> results = executor_.run(feeds);
    Feeds outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]) outputs[graph_.output_slots[i].name] = *results[i];
    }
    return outputs;
  }

  /// A free axis without a name is 1, or failing that the batch of the data.
  void run_first(const StateLinks& links) {
    const auto run_with = [&](int64_t free) {
      feeds_ = given_;
      for (const StateLink& link : links) {
        if (feeds_.contains(link.input)) continue;
        feeds_[link.input] = zeros_for(*signature_.find(link.input), signature_, given_, free);
      }
      outputs_ = run(feeds_);
    };
    try {
      run_with(1);
    } catch (const Error&) {
      const auto data = given_.find(signature_.inputs()[0].name);
      if (data == given_.end() || !data->second.is_tensor() || data->second.tensor().rank() < 2) {
        throw;
      }
      run_with(data->second.tensor().dim(0));
    }
  }

  /// A state that is left out, or a lone zero, may take its shape from the first step.
  bool is_placeholder(const StateLink& link) const {
    const Datum& first = feeds_.at(link.input);
    return link.sign >= Sign::kLikeNames && is_zeros(first) &&
           (!given_.contains(link.input) || first.tensor().size() == 1);
  }

  StateLinks without_placeholders(StateLinks links) const {
    const StateLinks all = links;
    std::erase_if(links, [&](const StateLink& link) {
      return std::ranges::any_of(all, [&](const StateLink& other) {
        return other.input == link.input && is_placeholder(other);
      });
    });
    return links;
  }

  bool fits(const StateLink& link) const {
    return differs_in_at_most(is_placeholder(link) ? INT_MAX : 0, link, feeds_, outputs_) &&
           signature_.find(link.input)->accepts(outputs_.at(link.output).tensor().shape());
  }

  bool settles(const StateLinks& pairs) const {
    const auto keep_shapes = [&](const Feeds& feeds, const Feeds& outputs) {
      return std::ranges::all_of(pairs, [&](const StateLink& pair) {
        return differs_in_at_most(0, pair, feeds, outputs);
      });
    };
    if (keep_shapes(feeds_, outputs_)) return true;
    Feeds next = feeds_;
    for (const StateLink& pair : pairs) next[pair.input] = outputs_.at(pair.output);
    try {
      return keep_shapes(next, run(next));
    } catch (const Error&) {
      return false;
    }
  }

  const Graph& graph_;
  const Signature& signature_;
  Executor executor_;
  Feeds given_;
  Feeds feeds_;
  Feeds outputs_;
};

}  // namespace

bool is_zeros(const Datum& datum) {
  if (!datum.is_tensor() || datum.tensor().type() == DataType::kString) return false;
  const Tensor& tensor = datum.tensor();
  // Zeros have two signs.
  if (tensor.type() == DataType::kFloat) {
    return std::ranges::count(tensor.values<float>(), 0.0F) == tensor.size();
  }
  return tensor.bytes().find_first_not_of('\0') == std::string_view::npos;
}

std::string describe(const StateLinks& links) {
  std::vector<std::string> texts;
  for (const StateLink& link : links) {
    texts.push_back(cat(quote(link.output), " to ", quote(link.input)));
  }
  return join(texts, 8);
}

StateLinks state_candidates(const Model& model, const SampleOptions& options) {
  const Graph& graph = model.graph();
  StateLinks links;
  for (const StateLink& link : options.states) {
    const std::string flag = cat("--state ", quote(link.output + "=" + link.input));
    require<UsageError>(std::ranges::count(graph.output_slots, link.output, &OutputSlot::name) > 0,
                        flag, ": the model has no output ", quote(link.output));
    require<UsageError>(std::ranges::count(graph.inputs(), link.input, &Value::name) > 0, flag,
                        ": the model has no input ", quote(link.input));
    const auto is_same = [&](const StateLink& other) {
      return other.input == link.input && other.output == link.output;
    };
    if (std::ranges::none_of(links, is_same)) links.push_back(link);
  }
  const StateLinks clashing = pair_states(links).ambiguous;
  require<UsageError>(clashing.empty(),
                      "--state names an input or an output twice: ", describe(clashing));
  for (const StateLink& link : options.guesses_states ? possible_states(model) : StateLinks()) {
    links.push_back(link);
  }
  return links;
}

StreamPlan plan_stream(const SampleSource& steps, const Model& model, const Signature& signature,
                       StateLinks candidates) {
  const Feeds first = steps.load(0);
  const bool is_needed = std::ranges::any_of(candidates, [&](const StateLink& link) {
    return is_users(link) || !first.contains(link.input);
  });
  try {
    return Trial(model, signature, first).plan(std::move(candidates));
  } catch (const Error& error) {
    // A sample that is whole fails again where it is used, and is reported there.
    if (!is_needed) return {};
    fail("cannot start a stream at ", quote(steps.label(0)),
         ", with zeros for each state that it leaves out: ", error.what(), steps.advice());
  }
}

}  // namespace onnxquant
