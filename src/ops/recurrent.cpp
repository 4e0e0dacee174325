// RNN, GRU and LSTM, and ONNX Runtime's LSTM with 8-bit weights.
#include <algorithm>

#include "core/operands.h"
#include "core/recurrent_activation.h"
#include "onnxquant/compute/gemm.h"
#include "onnxquant/ops/arithmetic.h"
#include "onnxquant/ops/strides.h"
#include "quantize.h"

namespace onnxquant {
namespace {

using compute::Binary;

enum Input : size_t {
  kX,
  kW,
  kR,
  kB,
  kLengths,
  kInitialH,
  kInitialC,
  kPeepholes,
  kWScale,
  kRScale = 10
};
enum class Cell { kRnn, kGru, kLstm };
enum class Direction { kForward, kReverse, kBidirectional };

Direction direction_of(const Attributes& attributes) {
  return choice<Direction>(attributes, "direction", {"forward", "reverse", "bidirectional"});
}

bool has_integer_weights(const Node& node) { return !node.domain.empty(); }

void infer_recurrent(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const Dims x = dims_of_rank(context, kX, 3);
  const Dim directions = direction_of(attributes) == Direction::kBidirectional ? 2 : 1;
  const Dim hidden = dims_of_rank(context, kR, 3)[has_integer_weights(context.node()) ? 1 : 2];
  const bool is_batch_first = attributes.get_int("layout", 0);
  const DataType type = context.input(kX).element;
  context.set_output(
      0, type,
      is_batch_first ? Dims{x[0], x[1], directions, hidden} : Dims{x[0], directions, x[1], hidden});
  const Dims state =
      is_batch_first ? Dims{x[0], directions, hidden} : Dims{directions, x[1], hidden};
  context.set_output(1, type, state);
  context.set_output(2, type, state);
}

/// Turns [directions, inputs, outputs] levels into the [directions, outputs, inputs] of an LSTM.
Tensor dequantized_weights(const KernelContext& context, size_t input, size_t scale_input) {
  const Tensor& levels = context.input(input);
  require_rank(levels, 3, "a weight");
  const auto per_output = [&](const Tensor& list) {
    return list.cast(DataType::kFloat)
        .reshaped({list.dim(0), 1, list.rank() == 2 ? list.dim(1) : 1});
  };
  const Tensor centered = combine(Binary::kSub, levels.cast(DataType::kFloat),
                                  per_output(context.input(scale_input + 1)));
  return transpose(combine(Binary::kMul, centered, per_output(context.input(scale_input))),
                   {0, 2, 1});
}

Tensor read_weights(const KernelContext& context, size_t input, size_t scale_input) {
  if (!has_integer_weights(context.node())) return context.input(input);
  return dequantized_weights(context, input, scale_input);
}

/// One call, with every tensor in the layout that has time first.
class Recurrence {
 public:
  Recurrence(const KernelContext& context, Cell cell);
  void run(KernelContext& context);

 private:
  Tensor read_state(const KernelContext& context, size_t input) const;
  void run_direction(int64_t direction, bool is_reversed);
  /// Adds rows [first, first + count) of the weights, times each row of `values`, to `sums`.
  void project(std::span<const float> values, const Tensor& weights, int64_t direction,
               int64_t first, int64_t count, float* sums) const;
  /// These turn the sums of the gates into the next state, for the whole batch.
  void step_rnn(int64_t direction, std::span<float> gates, std::span<float> h) const;
  void step_gru(int64_t direction, std::span<float> gates, std::span<float> h) const;
  void step_lstm(int64_t direction, std::span<float> gates, std::span<float> h,
                 std::span<float> c) const;
  void activate(int64_t direction, int index, std::span<float> values, bool clips = true) const;

  Cell cell_;
  const Attributes& attributes_;
  bool is_batch_first_, quantizes_inputs_, resets_after_, couples_forget_;
  float clip_;
  int64_t steps_, batch_, hidden_, width_, directions_;
  Tensor x_, w_, r_, bias_, peepholes_, h_, c_, y_;
  std::vector<int64_t> lengths_;
  std::vector<RecurrentActivation> activations_;
};

Recurrence::Recurrence(const KernelContext& context, Cell cell)
    : cell_(cell),
      attributes_(context.attributes()),
      is_batch_first_(attributes_.get_int("layout", 0)),
      quantizes_inputs_(has_integer_weights(context.node())),
      resets_after_(cell == Cell::kGru && attributes_.get_int("linear_before_reset", 0)),
      couples_forget_(attributes_.get_int("input_forget", 0)),
      clip_(attributes_.get_float("clip", compute::kInfinity)),
      directions_(direction_of(attributes_) == Direction::kBidirectional ? 2 : 1),
      x_(context.input(kX)),
      w_(read_weights(context, kW, kWScale)),
      r_(read_weights(context, kR, kRScale)) {
  require_rank(x_, 3, "X");
  if (is_batch_first_) x_ = transpose(x_, {1, 0, 2});
  steps_ = x_.dim(0);
  batch_ = x_.dim(1);
  hidden_ = r_.dim(-1);
  width_ = element_count(Shape{hidden_, 2,
                               cell == Cell::kRnn   ? 1
                               : cell == Cell::kGru ? 3
                                                    : 4}) /
           2;
  require_shape(r_, {directions_, width_, hidden_}, "R");
  require_shape(w_, {directions_, width_, x_.dim(2)}, "W");
  const Shape bias_shape{directions_, 2 * width_};
  bias_ = context.has_input(kB) ? context.input(kB) : Tensor::zeros(DataType::kFloat, bias_shape);
  require_shape(bias_, bias_shape, "B");
  if (context.has_input(kPeepholes)) {
    peepholes_ = context.input(kPeepholes);
    require_shape(peepholes_, {directions_, 3 * hidden_}, "P");
  }
  h_ = read_state(context, kInitialH);
  c_ = read_state(context, kInitialC);
  y_ = Tensor::zeros(DataType::kFloat, {steps_, directions_, batch_, hidden_});
  if (context.has_input(kLengths)) {
    require_shape(context.input(kLengths), {batch_}, "sequence_lens");
    lengths_ = context.input(kLengths).to_ints();
  }
  for (const int64_t length : lengths_) {
    require(length >= 0 && length <= steps_, "a sequence length is ", length, ", but X has ",
            steps_, " steps");
  }
  std::vector<std::string> defaults{"Tanh"};
  if (cell != Cell::kRnn) defaults.insert(defaults.begin(), "Sigmoid");
  if (cell == Cell::kLstm) defaults.emplace_back("Tanh");
  activations_ = read_recurrent_activations(attributes_, defaults, directions_);
}

Tensor Recurrence::read_state(const KernelContext& context, size_t input) const {
  const Shape shape{directions_, batch_, hidden_};
  if (!context.has_input(input)) return Tensor::zeros(DataType::kFloat, shape);
  const Tensor& given = context.input(input);
  const Tensor state = is_batch_first_ ? transpose(given, {1, 0, 2}) : given;
  require_shape(state, shape, "the initial state");
  return state.clone();
}

void Recurrence::project(std::span<const float> values, const Tensor& weights, int64_t direction,
                         int64_t first, int64_t count, float* sums) const {
  if (values.empty()) return;
  std::vector<float> rounded;
  if (quantizes_inputs_) {
    rounded.resize(values.size());
    compute::fake_quantize(values, dynamic_grid(values), rounded.data());
    values = rounded;
  }
  const int64_t depth = weights.dim(2);
  compute::gemm(values.size() / depth, count, depth, {values.data(), depth},
                {weights.data<float>() + (direction * width_ + first) * depth, depth, true},
                sums + first, width_, true);
}

void Recurrence::activate(int64_t direction, int index, std::span<float> values, bool clips) const {
  if (clips && clip_ < compute::kInfinity) compute::clamp(values, {-clip_, clip_}, values.data());
  activations_[direction * (activations_.size() / directions_) + index].apply(values);
}

void Recurrence::step_rnn(int64_t direction, std::span<float> gates, std::span<float> h) const {
  project(h, r_, direction, 0, width_, gates.data());
  activate(direction, 0, gates);
  std::ranges::copy(gates, h.begin());
}

void Recurrence::step_gru(int64_t direction, std::span<float> gates, std::span<float> h) const {
  project(h, r_, direction, 0, 2 * hidden_, gates.data());
  for (int64_t b = 0; b < batch_; ++b)
    activate(direction, 0, gates.subspan(b * width_, 2 * hidden_));
  std::vector<float> scratch(resets_after_ ? gates.size() : h.size());
  if (resets_after_) project(h, r_, direction, 2 * hidden_, hidden_, scratch.data());
  const float* bias = bias_.data<float>() + (2 * direction + 1) * width_ + 2 * hidden_;
  for (int64_t b = 0; b < batch_; ++b) {
    float* reset = &gates[b * width_ + hidden_];
    for (int64_t i = 0; i < hidden_; ++i) {
      if (resets_after_) {
        reset[hidden_ + i] += reset[i] * (scratch[b * width_ + 2 * hidden_ + i] + bias[i]);
      } else {
        scratch[b * hidden_ + i] = reset[i] * h[b * hidden_ + i];
      }
    }
  }
  if (!resets_after_) project(scratch, r_, direction, 2 * hidden_, hidden_, gates.data());
  for (int64_t b = 0; b < batch_; ++b) {
    const auto update = gates.subspan(b * width_), fresh = update.subspan(2 * hidden_, hidden_);
    activate(direction, 1, fresh);
    for (int64_t i = 0; i < hidden_; ++i) {
      h[b * hidden_ + i] = (1 - update[i]) * fresh[i] + update[i] * h[b * hidden_ + i];
    }
  }
}

void Recurrence::step_lstm(int64_t direction, std::span<float> gates, std::span<float> h,
                           std::span<float> c) const {
  enum Gate { kIn, kOut, kForget, kFresh };
  project(h, r_, direction, 0, width_, gates.data());
  for (int64_t b = 0; b < batch_; ++b) {
    const auto cell = c.subspan(b * hidden_, hidden_), output = h.subspan(b * hidden_, hidden_);
    const auto open = [&](Gate gate) {
      const auto sums = gates.subspan(b * width_ + gate * hidden_, hidden_);
      if (peepholes_.is_defined() && gate != kFresh) {
        const float* peephole = peepholes_.data<float>() + (3 * direction + gate) * hidden_;
        for (int64_t i = 0; i < hidden_; ++i) sums[i] += peephole[i] * cell[i];
      }
      activate(direction, gate == kFresh ? 1 : 0, sums);
      return sums.data();
    };
    const float *in = open(kIn), *forget = open(kForget), *fresh = open(kFresh);
    for (int64_t i = 0; i < hidden_; ++i) {
      cell[i] = (couples_forget_ ? 1 - in[i] : forget[i]) * cell[i] + in[i] * fresh[i];
    }
    std::ranges::copy(cell, output.begin());
    activate(direction, 2, output, false);
    compute::combine(Binary::kMul, output.data(), 1, open(kOut), 1, output.data(), hidden_);
  }
}

void Recurrence::run_direction(int64_t direction, bool is_reversed) {
  const float* bias = bias_.data<float>() + 2 * direction * width_;
  std::vector<float> both_biases(bias, bias + width_);
  for (int64_t i = 0; i < width_ - (resets_after_ ? hidden_ : 0); ++i)
    both_biases[i] += bias[width_ + i];
  Tensor sums = broadcast_to(Tensor::vector(both_biases), {steps_, batch_, width_}).clone();
  project(x_.values<float>(), w_, direction, 0, width_, sums.mutable_data<float>());
  const int64_t size = batch_ * hidden_;
  float* final_h = h_.mutable_data<float>() + direction * size;
  float* final_c = c_.mutable_data<float>() + direction * size;
  std::vector<float> h, c;
  for (int64_t step = 0; step < steps_; ++step) {
    const int64_t time = is_reversed ? steps_ - 1 - step : step;
    const auto gates =
        sums.mutable_values<float>().subspan(time * batch_ * width_, batch_ * width_);
    h.assign(final_h, final_h + size);
    c.assign(final_c, final_c + size);
    if (cell_ == Cell::kRnn) step_rnn(direction, gates, h);
    if (cell_ == Cell::kGru) step_gru(direction, gates, h);
    if (cell_ == Cell::kLstm) step_lstm(direction, gates, h, c);
    for (int64_t b = 0, at = 0; b < batch_; ++b, at += hidden_) {
      if (!lengths_.empty() && time >= lengths_[b]) continue;
      std::copy_n(&h[at], hidden_, final_h + at);
      std::copy_n(&c[at], hidden_, final_c + at);
      std::copy_n(&h[at], hidden_,
                  y_.mutable_data<float>() + (time * directions_ + direction) * size + at);
    }
  }
  // ONNX Runtime leaves an empty sequence no state, not even the initial one.
  for (size_t b = 0; b < lengths_.size(); ++b) {
    if (lengths_[b] > 0) continue;
    std::fill_n(final_h + b * hidden_, hidden_, 0);
    std::fill_n(final_c + b * hidden_, hidden_, 0);
  }
}

void Recurrence::run(KernelContext& context) {
  for (int64_t direction = 0; direction < directions_ && y_.size() > 0; ++direction) {
    run_direction(direction, direction == 1 || direction_of(attributes_) == Direction::kReverse);
  }
  context.set_output(0, is_batch_first_ ? transpose(y_, {2, 0, 1, 3}) : y_);
  context.set_output(1, is_batch_first_ ? transpose(h_, {1, 0, 2}) : h_);
  context.set_output(2, is_batch_first_ ? transpose(c_, {1, 0, 2}) : c_);
}

template <Cell kCell>
void run_recurrent(KernelContext& context) {
  Recurrence(context, kCell).run(context);
}

const OperatorFamily kFamily{
    {"RNN", infer_recurrent, run_recurrent<Cell::kRnn>, Role::kRecurrent, Precision::kFloat},
    {"GRU", infer_recurrent, run_recurrent<Cell::kGru>, Role::kRecurrent, Precision::kFloat},
    {"LSTM", infer_recurrent, run_recurrent<Cell::kLstm>, Role::kRecurrent, Precision::kFloat},
    {"DynamicQuantizeLSTM", infer_recurrent, run_recurrent<Cell::kLstm>, Role::kFloatOnly,
     Precision::kFloat, kMicrosoftDomain},
};

}  // namespace
}  // namespace onnxquant
