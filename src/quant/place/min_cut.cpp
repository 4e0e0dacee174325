#include "min_cut.h"

#include <algorithm>
#include <cmath>

namespace onnxquant {
namespace {

/// A million of the greatest costs still add up to less than the unbounded one.
constexpr double kGreatestCost = 1e12;
constexpr int64_t kUnbounded = int64_t{1} << 62;

}  // namespace

MinCut::Choice MinCut::add_choice() {
  leaving_.emplace_back();
  return static_cast<Choice>(leaving_.size()) - 1;
}

void MinCut::add_edge(Choice from, Choice to, int64_t room) {
  if (from == to || from == kNo || to == kYes) return;
  leaving_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, room});
  leaving_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

void MinCut::pay_if(Choice yes, Choice no, double cost) {
  if (cost > 0) add_edge(yes, no, std::llround(std::min(cost, kGreatestCost)));
}

void MinCut::imply(Choice premise, Choice consequence) {
  add_edge(premise, consequence, kUnbounded);
}

MinCut::Choice MinCut::any_of(const std::vector<Choice>& choices) {
  if (std::ranges::count(choices, kYes) > 0) return kYes;
  if (std::ranges::count(choices, kNo) == std::ssize(choices)) return kNo;
  const Choice any = add_choice();
  for (const Choice choice : choices) imply(choice, any);
  return any;
}

MinCut::Choice MinCut::all_of(const std::vector<Choice>& choices) {
  if (std::ranges::count(choices, kNo) > 0) return kNo;
  if (std::ranges::count(choices, kYes) == std::ssize(choices)) return kYes;
  const Choice all = add_choice();
  for (const Choice choice : choices) imply(all, choice);
  return all;
}

std::vector<int> MinCut::distances_from_yes() const {
  std::vector<int> distance(leaving_.size(), -1);
  std::vector<Choice> queue{kYes};
  distance[kYes] = 0;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const int index : leaving_[queue[next]]) {
      const Edge& edge = edges_[index];
      if (edge.room == 0 || distance[edge.to] >= 0) continue;
      distance[edge.to] = distance[queue[next]] + 1;
      queue.push_back(edge.to);
    }
  }
  return distance;
}

// One phase of Dinic's algorithm, without recursion, since a path may be as long as the model.
void MinCut::saturate_shortest_paths(const std::vector<int>& distance) {
  std::vector<size_t> tried(leaving_.size());
  std::vector<int> path;
  while (true) {
    const Choice here = path.empty() ? kYes : edges_[path.back()].to;
    if (here == kNo) {
      int64_t flow = kUnbounded;
      for (const int index : path) flow = std::min(flow, edges_[index].room);
      for (const int index : path) {
        edges_[index].room -= flow;
        edges_[index ^ 1].room += flow;
      }
      const auto is_full = [&](int index) { return edges_[index].room == 0; };
      path.erase(std::ranges::find_if(path, is_full), path.end());
    } else if (tried[here] < leaving_[here].size()) {
      const int index = leaving_[here][tried[here]];
      const Edge& edge = edges_[index];
      if (edge.room > 0 && distance[edge.to] == distance[here] + 1) {
        path.push_back(index);
      } else {
        ++tried[here];
      }
    } else if (path.empty()) {
      return;
    } else {
      ++tried[edges_[path.back() ^ 1].to];
      path.pop_back();
    }
  }
}

std::vector<bool> MinCut::solve() {
  std::vector<int> distance = distances_from_yes();
  for (; distance[kNo] >= 0; distance = distances_from_yes()) saturate_shortest_paths(distance);
  std::vector<bool> chosen(distance.size());
  for (size_t i = 0; i < distance.size(); ++i) chosen[i] = distance[i] >= 0;
  return chosen;
}

}  // namespace onnxquant
