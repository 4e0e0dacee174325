#include "onnxquant/support/progress.h"

#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>

#include "onnxquant/support/log.h"
#include "onnxquant/support/text.h"

namespace onnxquant {

struct Progress::Bar : indicators::ProgressBar {
  using ProgressBar::ProgressBar;
};

Progress::Progress(std::string_view title, int64_t steps) {
  if (steps < 1 || !isatty(STDERR_FILENO) || verbosity() == Verbosity::kQuiet) return;
  namespace option = indicators::option;
  // One step more than there are: a completed bar would end its line and stay on the screen.
  bar_ = std::make_unique<Bar>(option::Stream{std::cerr}, option::PrefixText{cat(title, ' ')},
                               option::BarWidth{30}, option::MaxProgress{steps + 1},
                               option::ShowPercentage{true}, option::ShowRemainingTime{true});
  bar_->set_progress(0);
}

Progress::~Progress() {
  if (bar_) std::cerr << "\r\x1b[K" << std::flush;
}

void Progress::advance() {
  if (bar_) bar_->tick();
}

}  // namespace onnxquant
