// Internal header: not installed, and free to change.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/system/cpu.h"

namespace onnxquant {

enum class Kernel {
  kPointwise,
  kDense,
  kFewInputs,
  kDepthwise,
  /// On channels that do not fill the kernel's blocks.
  kOddDepthwise,
  /// A convolution that copies its windows out and multiplies matrices.
  kUnfolded,
  /// The same, group by group.
  kGrouped,
  kConv1d,
  kConvTranspose,
  kMatrix,
  /// A product with one row, which reads each weight for one multiplication.
  kRow,
  /// The steps of an LSTM, GRU or RNN.
  kRecurrence,
  /// Of two activations.
  kProduct,
  kAdd,
  kMul,
  kClamp,
  /// Sigmoid, Tanh and the like, which as integer are a table.
  kFunction,
  kGelu,
  kSoftmax,
  kNormalize,
  kMaxPool,
  kAveragePool,
  kReduce,
  kCopy,
  kTranspose,
  kResize,
  kInterpolate,
  /// As integer, QuantizeLinear; as float, DequantizeLinear.
  kConvert,
  /// Finding an input's range and quantizing it.
  kFindRange,
  /// Padding or repeating a convolution's input channels.
  kWiden,
  /// A change of layout.
  kReorder,
  /// A node that touches next to no data.
  kNode,
  /// What a run takes apart from its nodes.
  kRun,
};

inline constexpr auto kKernelNames =
    std::to_array<std::string_view>({"pointwise",    "dense",         "few_inputs",
                                     "depthwise",    "odd_depthwise", "unfolded",
                                     "grouped",      "conv_1d",       "conv_transpose",
                                     "matrix",       "row",           "recurrence",
                                     "product",      "add",           "mul",
                                     "clamp",        "function",      "gelu",
                                     "softmax",      "normalize",     "max_pool",
                                     "average_pool", "reduce",        "copy",
                                     "transpose",    "resize",        "interpolate",
                                     "convert",      "find_range",    "widen",
                                     "reorder",      "node",          "run"});
static_assert(kKernelNames.size() == static_cast<size_t>(Kernel::kRun) + 1);

enum class Arithmetic { kFloat, kInt8, kInt4Blocks, kInt8Blocks };

inline constexpr auto kArithmeticNames =
    std::to_array<std::string_view>({"float", "int8", "int4_blocks", "int8_blocks"});

/// Amounts of work, or the nanoseconds for one of each.
struct Work {
  double calls = 0;
  double products = 0;
  /// The products of channels that only fill up a block.
  double padding = 0;
  /// The products of groups whose channels do not come in whole blocks.
  double ragged = 0;
  /// The products at the ends of a picture's rows.
  double edges = 0;
  double inputs = 0;
  double outputs = 0;
  /// Outputs that the runtime may compute along with the convolution before them.
  double fused = 0;
  /// Outputs whose inputs are not read in order, or are broadcast.
  double strided = 0;
  /// Runs of an inner loop.
  double windows = 0;
  double weights = 0;
  /// The weights that come from memory, since the model's do not fit in a cache.
  double streamed = 0;
  /// The bytes of input and output beyond what a core's own cache holds.
  double spilled = 0;
};

struct Amount {
  std::string_view name;
  double Work::* field;
};

inline constexpr auto kAmounts = std::to_array<Amount>({
    {"calls", &Work::calls},
    {"products", &Work::products},
    {"padding", &Work::padding},
    {"ragged", &Work::ragged},
    {"edges", &Work::edges},
    {"inputs", &Work::inputs},
    {"outputs", &Work::outputs},
    {"fused", &Work::fused},
    {"strided", &Work::strided},
    {"windows", &Work::windows},
    {"weights", &Work::weights},
    {"streamed", &Work::streamed},
    {"spilled", &Work::spilled},
});

/// So many times that work.
struct Charge {
  Kernel kernel = Kernel::kNode;
  Arithmetic arithmetic = Arithmetic::kFloat;
  Work work;
  double times = 1;
};
using Bill = std::vector<Charge>;

/// What each kernel of a runtime takes on one CPU.
struct CostTable {
  /// In nanoseconds. A kernel that was not measured as integer is taken to be as fast as float.
  double time(const Charge& charge) const;
  double time(const Bill& bill) const;

  std::string target;
  std::string runtime_version;
  Cpu cpu;
  int threads = 1;
  /// Of the fit, relative to the measured times.
  double median_error = 0;
  /// By arithmetic and kernel.
  std::array<std::array<std::optional<Work>, kKernelNames.size()>, kArithmeticNames.size()> rates;
};

}  // namespace onnxquant
