// Exact minimization of a sum of costs over yes-or-no choices, as a minimum cut.
#pragma once

#include <cstdint>
#include <vector>

namespace onnxquant {

class MinCut {
 public:
  /// A choice, or one of the two constants.
  using Choice = int;
  static constexpr Choice kNo = 0;
  static constexpr Choice kYes = 1;

  Choice add_choice();
  /// A cost that is due when `yes` is chosen and `no` is not. It is rounded to a whole number.
  void pay_if(Choice yes, Choice no, double cost);
  void imply(Choice premise, Choice consequence);
  /// Good only as the first argument of pay_if().
  Choice any_of(const std::vector<Choice>& choices);
  /// Good only as the second.
  Choice all_of(const std::vector<Choice>& choices);

  /// The cheapest answers, by Choice. What makes no difference is not chosen. Call it once.
  std::vector<bool> solve();

 private:
  /// Edges 2i and 2i + 1 are each other's reverse.
  struct Edge {
    Choice to;
    int64_t room;
  };

  void add_edge(Choice from, Choice to, int64_t room);
  std::vector<int> distances_from_yes() const;
  void saturate_shortest_paths(const std::vector<int>& distance);

  std::vector<Edge> edges_;
  std::vector<std::vector<int>> leaving_{2};
};

}  // namespace onnxquant
