#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace onnxquant {

/// Sets of the numbers from 0, each known by its smallest member.
class DisjointSets {
 public:
  explicit DisjointSets(int count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  int add() { return parents_.emplace_back(static_cast<int>(parents_.size())); }

  int find(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void unite(int a, int b) {
    a = find(a);
    b = find(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<int> parents_;
};

}  // namespace onnxquant
