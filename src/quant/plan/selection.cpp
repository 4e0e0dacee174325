#include "onnxquant/quant/plan/selection.h"

#include <algorithm>
#include <regex>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

/// `*` stands for any text and `?` for one byte.
bool matches_glob(std::string_view pattern, std::string_view text) {
  size_t p = 0;
  size_t star = std::string_view::npos;
  size_t resume = 0;
  for (size_t t = 0; t < text.size();) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      resume = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

/// The modules around a node, as PyTorch's dynamo exporter lists them: "['', 'a', 'a.b', 'conv']".
/// The last entry names the node itself.
std::vector<std::string> listed_modules(std::string_view list) {
  std::vector<std::string> modules;
  for (size_t open = list.find('\''); open != std::string_view::npos;) {
    const size_t close = list.find('\'', open + 1);
    if (close == std::string_view::npos) break;
    modules.emplace_back(list.substr(open + 1, close - open - 1));
    open = list.find('\'', close + 1);
  }
  if (!modules.empty()) modules.pop_back();
  return modules;
}

/// The same from a name: "/layer1/layer1.0/conv1/Conv" is in layer1, layer1.0 and layer1.0.conv1.
std::vector<std::string> named_modules(std::string_view name) {
  std::vector<std::string> modules;
  std::string path;
  std::string previous;
  for (size_t end = name.find('/'); end != std::string_view::npos; end = name.find('/')) {
    const std::string part(name.substr(0, end));
    name.remove_prefix(end + 1);
    if (part.empty()) continue;
    if (!previous.empty() && part.starts_with(previous + '.')) {
      path += part.substr(previous.size());
    } else {
      path += path.empty() ? part : '.' + part;
    }
    previous = part;
    modules.push_back(path);
  }
  return modules;
}

bool is_in_module(const Node& node, std::string_view pattern) {
  const auto scopes =
      std::ranges::find(node.metadata, "pkg.torch.onnx.name_scopes", &Metadata::value_type::first);
  const auto modules =
      scopes != node.metadata.end() ? listed_modules(scopes->second) : named_modules(node.name);
  const std::string children = cat(pattern, ".*");
  return std::ranges::any_of(modules, [&](const std::string& module) {
    return !module.empty() && (matches_glob(pattern, module) || matches_glob(children, module));
  });
}

/// `types` are globs, with commas between them.
bool has_type(const Node& node, std::string_view types) {
  const size_t comma = types.find(',');
  return matches_glob(types.substr(0, comma), node.op_type) ||
         (comma != std::string_view::npos && has_type(node, types.substr(comma + 1)));
}

bool has_name(const Node& node, std::string_view pattern) {
  if (node.name.empty() && node.output() && matches_glob(pattern, node.label())) return true;
  // What quantize_dynamic's original calls a Gemm, which is how its users' lists have it.
  if (node.is("Gemm") && pattern == node.name + "_MatMul") return true;
  if (pattern.ends_with('/')) pattern.remove_suffix(1);
  if (pattern.empty()) return false;
  return matches_glob(pattern, node.name) || matches_glob(cat(pattern, "/*"), node.name) ||
         is_in_module(node, pattern);
}

std::vector<const Node*> nodes_where(const Model& model, FunctionRef<bool(const Node&)> holds) {
  std::vector<const Node*> nodes;
  model.graph().for_each_node([&](const Node& node) {
    if (holds(node)) nodes.push_back(&node);
  });
  return nodes;
}

/// As Python's re.match: from the name's start, and not necessarily to its end.
std::vector<const Node*> select_by_regex(const Model& model, const std::string& expression) {
  // The matcher recurses for each character.
  constexpr size_t kLongestName = 1024;
  try {
    const std::regex regex(expression);
    return nodes_where(model, [&](const Node& node) {
      const std::string name = node.name.substr(0, kLongestName);
      return std::regex_search(name, regex, std::regex_constants::match_continuous);
    });
  } catch (const std::regex_error& error) {
    fail<UsageError>(quote(expression), " is not a regular expression: ", error.what());
  }
}

void merge_into(NodeOverride& merged, const NodeOverride& later) {
  if (later.quantize) merged.quantize = later.quantize;
  if (later.method) merged.method = later.method;
  if (later.input_range) {
    merged.input_range = later.input_range;
    // A range would do nothing for a node that stayed float.
    merged.quantize = merged.quantize.value_or(true);
  }
  if (later.per_channel) merged.per_channel = later.per_channel;
  if (later.activations) merged.activations = later.activations;
  if (later.weights) merged.weights = later.weights;
}

}  // namespace

std::vector<const Node*> select_nodes(const Model& model, std::string_view pattern) {
  if (pattern.empty()) return {};
  std::vector<const Node*> nodes =
      nodes_where(model, [&](const Node& node) { return node.name == pattern; });
  if (!nodes.empty()) return nodes;
  if (pattern.starts_with("re:")) return select_by_regex(model, std::string(pattern.substr(3)));
  if (pattern.starts_with("op:")) {
    return nodes_where(model, [&](const Node& node) { return has_type(node, pattern.substr(3)); });
  }
  if (pattern.starts_with("not:")) {
    std::vector<bool> is_spared(model.node_id_limit());
    for (const Node* node : select_nodes(model, pattern.substr(4))) is_spared[node->id()] = true;
    return nodes_where(model, [&](const Node& node) { return !is_spared[node.id()]; });
  }
  return nodes_where(model, [&](const Node& node) { return has_name(node, pattern); });
}

std::vector<std::string> unmatched_patterns(const Model& model, const QuantOptions& options) {
  std::vector<std::string> patterns = options.include;
  patterns.insert(patterns.end(), options.exclude.begin(), options.exclude.end());
  for (const NodeOverride& each : options.overrides) patterns.push_back(each.pattern);
  std::erase_if(patterns, [&](const std::string& each) {
    return each.starts_with("not:") || !select_nodes(model, each).empty();
  });
  return patterns;
}

NodeSettings::NodeSettings(const Model& model, const QuantOptions& options)
    : overrides_(1),
      override_of_(model.node_id_limit()),
      excluded_(model.node_id_limit()),
      included_(model.node_id_limit(), options.include.empty()) {
  const auto select = [&](std::string_view pattern, std::string_view option) {
    std::vector<const Node*> nodes = select_nodes(model, pattern);
    require(!nodes.empty() || options.allow_unmatched, option, ' ', quote(pattern),
            " matches no node. Give a node's name, a glob, op:Type or a module path; ",
            "--report FILE.json lists the nodes");
    return nodes;
  };
  for (const std::string& pattern : options.include) {
    for (const Node* node : select(pattern, "--include")) included_[node->id()] = true;
  }
  for (const std::string& pattern : options.exclude) {
    for (const Node* node : select(pattern, "--exclude")) excluded_[node->id()] = true;
  }
  for (const NodeOverride& later : options.overrides) {
    for (const Node* node : select(later.pattern, "the override")) {
      size_t& index = override_of_[node->id()];
      if (index == 0) {
        index = overrides_.size();
        overrides_.emplace_back();
      }
      merge_into(overrides_[index], later);
    }
  }
}

QuantOptions NodeSettings::options_for(const Node& node, const QuantOptions& options) const {
  const NodeOverride& own = of(node);
  return {.costs = options.costs,
          .activations = own.activations ? own.activations : options.activations,
          .weights = own.weights ? own.weights : options.weights,
          .reduce_range = options.reduce_range};
}

bool NodeSettings::is_excluded(const Node& node) const {
  return excluded_[node.id()] || of(node).quantize == false;
}

}  // namespace onnxquant
