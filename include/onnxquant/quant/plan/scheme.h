// Internal header: not installed, and free to change.
#pragma once

#include <optional>
#include <string>

#include "onnxquant/quant/plan/format.h"

namespace onnxquant {

enum class Mode {
  /// Integer arithmetic on inputs whose ranges come from calibration.
  kStatic,
  /// Integer arithmetic on an input whose range is found on each run.
  kDynamic,
  /// Weights that stay in blocks while the model runs. A runtime may round the input in blocks too.
  kBlocks,
  /// Float arithmetic on weights that are stored as integers.
  kWeightsOnly,
  /// The model came with the node quantized, and it is left as it is.
  kGiven,
};

/// Which neighbouring products a kernel adds in 16 bits, where they can saturate. A kernel walks
/// one output channel's weights tap by tap, and within a tap by input channel.
enum class Saturation {
  kNone,
  /// Weights 2i and 2i + 1 of the whole walk, as well as those of each tap.
  kAcrossTaps,
  /// Only those of each tap.
  kWithinTap,
  /// Some on x86, which the model is not for.
  kIgnored,
};

/// An equal form of a node, which a target runs faster.
enum class Rewrite {
  kNone,
  /// A convolution's input channels are padded to a multiple of 4.
  kPadInputChannels,
  /// A depthwise convolution with a multiplier reads each channel several times.
  kRepeatInputChannels,
  /// A matrix product becomes a convolution with one tap, between two Transposes.
  kAsConvolution,
  /// A MatMul without a bias gets one of zeros.
  kZeroBias,
  /// A HardSigmoid becomes an Add, whose result the output's range clamps.
  kGateAsAdd,
};

/// How one node is quantized. What has no format stays float.
struct Scheme {
  Mode mode = Mode::kStatic;
  std::optional<Format> input;
  std::optional<Format> weight;
  std::optional<Format> output;
  /// Of the second input, where that is no layer's weights and has another format than the first:
  /// the keys of attention, or the gain of a normalization.
  std::optional<Format> operand;
  /// Whether the bias is stored as int32. A layer's has the scale of its input times that of its
  /// weights, into which it must fit.
  bool integer_bias = false;
  Saturation saturation = Saturation::kNone;
  Rewrite rewrite = Rewrite::kNone;

  /// Of a pair on that input.
  const Format& format_of(int index) const { return index == 1 && operand ? *operand : *input; }
  bool is_float8() const { return input && input->is_float8(); }
  /// The bits of weights and activations: "w8a8", "w8a8-dynamic", "w4-block32", "w8", "a8", "fp8"
  /// or "given".
  std::string name() const;
  friend bool operator==(const Scheme&, const Scheme&) = default;
};

inline constexpr Scheme kInBlocks{.mode = Mode::kBlocks, .weight = kUint8Blocks};
inline constexpr Scheme kStoredInt8{.mode = Mode::kWeightsOnly, .weight = kInt8Weights};

}  // namespace onnxquant
