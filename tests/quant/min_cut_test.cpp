#include "../../src/quant/place/min_cut.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace onnxquant {
namespace {

struct Term {
  std::vector<int> any;
  std::vector<int> all;
  int cost;
};

int total(const std::vector<Term>& terms, const std::vector<bool>& chosen) {
  const auto is_chosen = [&](int choice) { return chosen[choice]; };
  int sum = 0;
  for (const Term& term : terms) {
    if (std::ranges::any_of(term.any, is_chosen) && !std::ranges::all_of(term.all, is_chosen)) {
      sum += term.cost;
    }
  }
  return sum;
}

TEST(MinCut, FindsWhatTryingEveryAnswerFinds) {
  constexpr int kChoices = 7;
  std::mt19937 random(1);
  const auto some = [&] {
    std::vector<int> choices(1 + random() % 2);
    for (int& choice : choices) choice = random() % 3 ? 2 + random() % kChoices : random() % 2;
    return choices;
  };
  for (int round = 0; round < 200; ++round) {
    MinCut cut;
    for (int i = 0; i < kChoices; ++i) cut.add_choice();
    std::vector<Term> terms(16);
    for (Term& term : terms) {
      term = {some(), some(), static_cast<int>(random() % 100)};
      cut.pay_if(cut.any_of(term.any), cut.all_of(term.all), term.cost);
    }
    int least = INT32_MAX;
    for (int bits = 0; bits < 1 << kChoices; ++bits) {
      std::vector<bool> chosen{false, true};
      for (int i = 0; i < kChoices; ++i) chosen.push_back(bits >> i & 1);
      least = std::min(least, total(terms, chosen));
    }
    EXPECT_EQ(total(terms, cut.solve()), least) << "round " << round;
  }
}

TEST(MinCut, FollowsAVeryLongChain) {
  MinCut cut;
  MinCut::Choice last = cut.add_choice();
  cut.pay_if(MinCut::kYes, last, 2);
  for (int i = 0; i < 200'000; ++i) {
    const MinCut::Choice next = cut.add_choice();
    cut.imply(last, next);
    last = next;
  }
  cut.pay_if(last, MinCut::kNo, 1);
  EXPECT_TRUE(cut.solve()[last]);
}

}  // namespace
}  // namespace onnxquant
