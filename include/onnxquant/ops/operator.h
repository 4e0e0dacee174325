// Internal header: not installed, and free to change.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "onnxquant/ops/kernel_context.h"
#include "onnxquant/ops/shape_context.h"

namespace onnxquant {

/// What an operator means to quantization. A target's table says which of them it runs as integer.
enum class Role {
  kFloatOnly,
  /// Conv, ConvTranspose, Gemm, MatMul.
  kWeighted,
  /// Every output element is an element of input 0: Reshape, Transpose, Gather, MaxPool.
  kMovesValues,
  /// Relu and Clip, which a range can absorb.
  kClamps,
  /// Concat.
  kJoins,
  /// Add and Mul.
  kCombines,
  /// AveragePool and GlobalAveragePool.
  kAverages,
  /// An element-wise function that a table can replace: Sigmoid, LeakyRelu.
  kActivates,
  /// A small change of input changes which elements come out: TopK, NonMaxSuppression, NonZero.
  kSelects,
  /// Reads only the shape of its input: Shape, Size.
  kReadsShape,
  /// RNN, GRU, LSTM.
  kRecurrent,
};

/// Which float types a kernel gets. The others arrive as float32, and its float32 outputs are
/// converted back to the type of the first input that was converted.
enum class Precision { kFloatAndDouble, kFloat, kAny };

struct Operator {
  std::string_view op_type;
  /// States only what holds for every input on which the kernel succeeds. It may throw on a node
  /// that makes no sense, whose outputs are then unknown.
  void (*infer)(ShapeContext&) = nullptr;
  /// Checks its inputs: it throws Error on bad ones and never reads out of bounds. Null if the
  /// executor is to expand the operator's standard function body.
  void (*run)(KernelContext&) = nullptr;
  Role role = Role::kFloatOnly;
  Precision precision = Precision::kFloatAndDouble;
  std::string_view domain = "";
};

/// A constant of this type at the end of a family's file registers its operators.
struct OperatorFamily {
  OperatorFamily(std::initializer_list<Operator> operators);
};

/// Null for an unknown operator, and for a version of it that is newer than we know.
const Operator* find_operator(const Node& node);
Role role_of(const Node& node);
/// Ordered by domain and type.
std::vector<const Operator*> all_operators();

/// Runs the kernel, converting inputs and outputs as its Precision says.
void run_operator(const Operator& op, KernelContext& context);

}  // namespace onnxquant
