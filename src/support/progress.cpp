#include "onnxquant/support/progress.h"

#include <chrono>
#include <cstdio>
#include <mutex>

#include "onnxquant/support/log.h"
#include "onnxquant/support/text.h"
#include "onnxquant/system/program.h"

namespace onnxquant {

class Progress::State {
 public:
  State(std::string_view title, int64_t steps) : title_(title), steps_(steps) {
    if (has_bar_) draw_bar("0%");
  }
  ~State() {
    if (has_bar_) redraw("");
  }

  void advance() {
    const std::chrono::milliseconds pause(has_bar_ ? 100 : 30'000);
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (++done_ >= steps_ || now - latest_ < pause) return;
    latest_ = now;
    const double left =
        std::chrono::duration<double>(now - start_).count() * (steps_ - done_) / done_;
    const std::string estimate =
        cat(100 * done_ / steps_, "%, about ",
            left < 100 ? fixed(left, 0) + " s" : fixed(left / 60, 0) + " min", " left");
    has_bar_ ? draw_bar(estimate) : log_info(cat(title_, ": ", estimate));
  }

 private:
  using Clock = std::chrono::steady_clock;

  void draw_bar(std::string_view estimate) {
    constexpr int64_t kWidth = 24;
    const int64_t filled = kWidth * done_ / steps_;
    redraw(cat(title_, " [", std::string(filled, '='), std::string(kWidth - filled, ' '), "] ",
               estimate));
  }

  /// With spaces, since not every console knows the code that erases a line.
  void redraw(const std::string& line) {
    std::fputs(cat('\r', std::string(drawn_, ' '), '\r', line).c_str(), stderr);
    std::fflush(stderr);
    drawn_ = line.size();
  }

  std::string title_;
  int64_t steps_;
  int64_t done_ = 0;
  bool has_bar_ = os::has_terminal();
  size_t drawn_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point latest_ = start_;
  std::mutex mutex_;
};

Progress::Progress(std::string_view title, int64_t steps) {
  if (steps >= 1 && verbosity() != Verbosity::kQuiet)
    state_ = std::make_unique<State>(title, steps);
}

Progress::~Progress() = default;

void Progress::advance() {
  if (state_) state_->advance();
}

}  // namespace onnxquant
