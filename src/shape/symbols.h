#pragma once

#include <deque>
#include <set>
#include <string>

#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// Makes the symbols of one model, each with a name of its own that is an identifier.
class Symbols {
 public:
  /// Sets the types of the main graph's inputs from what the file declares.
  void type_inputs(const Graph& graph);

  Dim add(const Node& origin, DimSymbol::Source source, int64_t lower_bound, int64_t upper_bound);

  /// Broadcasts of the same sizes share a symbol, in whatever order they meet. `make` gives a new
  /// one.
  Dim broadcast(const Dim& a, const Dim& b, FunctionRef<Dim()> make);

 private:
  struct Broadcast {
    Dims sizes;
    Dim symbol;
  };

  std::string input_symbol_name(std::string wanted);

  std::set<std::string> input_names_;
  int64_t count_ = 0;
  std::deque<Broadcast> broadcasts_;
};

}  // namespace onnxquant
