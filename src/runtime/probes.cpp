#include "probes.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace onnxquant {
namespace {

using Net = ProbeBuilder;
using Name = std::string_view;

int64_t width(Net& net) { return net.pick({16, 24, 32, 40, 48, 64, 64, 96, 128, 128, 192, 256}); }

/// A picture on which so many multiplications at each pixel take up to a few milliseconds.
Value* picture(Net& net, int64_t channels, int64_t products) {
  constexpr int64_t kMostProducts = 200'000'000;
  const int64_t most = kMostProducts / std::max(products, 250 * channels);
  const int64_t side = std::min(net.pick({7, 10, 14, 20, 28, 40, 56, 80, 112, 160, 224}),
                                static_cast<int64_t>(std::sqrt(most)));
  return net.input({1, channels, side + side % 2, side + side % 2});
}

/// Half of the networks end as classifiers do, so that a large output is told from the layers.
Value* ending(Net& net, Value* x) {
  return net.toss() ? x : net.linear(net.op("Flatten", {net.op("GlobalAveragePool", {x})}), 16);
}

Value* pointwise(Net& net) {
  const int64_t narrow = net.toss() ? width(net) : net.pick({8, 12, 16, 24, 112, 160, 320});
  const int64_t wide = narrow * net.pick({1, 2, 4});
  Value* x = picture(net, narrow, 4 * narrow * wide);
  for (int64_t left = net.pick({1, 2, 2}); left > 0; --left) {
    x = net.conv(net.activate(net.conv(x, wide)), narrow);
  }
  return ending(net, x);
}

Value* residual(Net& net) {
  const int64_t channels = width(net);
  const Name kind = net.pick<Name>({"Relu", "Relu", "SiLU", "LeakyRelu"});
  Value* x = picture(net, channels, 27 * channels * channels);
  x = net.activate(net.conv(x, channels, 3, net.pick({1, 1, 2})), kind);
  Value* y = net.conv(net.activate(net.conv(x, channels, net.pick({1, 3})), kind), channels, 3);
  return ending(net, net.activate(net.op("Add", {y, x})));
}

Value* deep_stage(Net& net) {
  const int64_t channels = net.pick({192, 256, 384});
  const int64_t side = net.pick({4, 7, 10});
  Value* x = net.input({1, channels, side, side});
  if (net.toss()) return net.conv(net.activate(net.conv(x, channels, 3)), channels, 3);
  return net.conv(net.activate(net.conv(net.activate(net.conv(x, 1024)), 1024)), 512);
}

Value* depthwise(Net& net) {
  const int64_t channels = net.pick({16, 32, 64, 96, 144, 240, 480, 8, 24, 40, 72, 120, 10, 58});
  const int64_t window = net.pick({3, 3, 3, 5, 5, 7});
  Value* x = picture(net, channels, 20 * channels * window * window);
  for (int64_t left = net.pick({2, 4}); left > 0; --left) {
    x = net.activate(net.depthwise(x, window, left == 1 ? net.pick({1, 2}) : 1));
  }
  return ending(net, x);
}

Value* stem(Net& net) {
  const int64_t side = net.pick({96, 160, 224, 320});
  const int64_t window = side > 224 ? 3 : net.pick({3, 5, 7});
  const int64_t stride = side > 96 ? 2 : 1;
  Value* x = net.input({1, net.pick({1, 3, 3, 3, 4}), side, side});
  x = net.activate(net.conv(x, net.pick({8, 16, 24, 32, 64}), window, stride));
  x = net.toss() ? net.pool("MaxPool", x, 3, 2) : net.activate(net.depthwise(x, 3, 2));
  return ending(net, net.conv(x, 16));
}

Value* grouped(Net& net) {
  const int64_t groups = net.pick({2, 4, 16, 32, 64});
  const int64_t inputs = groups > 16 ? net.pick({1, 1, 3, 4}) : net.pick({1, 4, 8, 16, 24});
  const int64_t outputs =
      groups * (inputs == 1 ? net.pick({2, 3, 4}) : net.pick({inputs, inputs, int64_t{3}}));
  const int64_t window = net.pick({1, 3, 3});
  Value* x = net.activate(net.conv(picture(net, 16, 600 * groups * (inputs + 2)), groups * inputs));
  return net.conv(net.activate(net.conv(x, outputs, window, net.pick({1, 1, 2}), groups)), 16);
}

Value* wide_groups(Net& net) {
  const int64_t groups = net.pick({2, 3, 4});
  const int64_t inputs = net.pick({24, 40, 60, 100, 200});
  const int64_t outputs = net.pick({20, 40, 50, 100});
  const int64_t window = inputs > 40 ? 1 : net.pick({1, 3});
  Value* x = picture(net, 16, 2 * groups * inputs * (outputs * window * window + 100));
  x = net.activate(net.conv(x, groups * inputs));
  return ending(net, net.conv(x, groups * outputs, window, 1, groups));
}

Value* detection_heads(Net& net) {
  const int64_t channels = net.pick({32, 64, 128});
  const int64_t outputs = net.pick({1, 4, 6, 10, 21, 66, 85});
  const int64_t window = net.pick({1, 1, 3});
  Value* x = picture(net, channels, channels * (channels + 3 * (outputs + 16) * window * window));
  x = net.activate(net.conv(x, channels));
  const auto head = [&] {
    return net.reshape(net.transpose(net.conv(x, outputs, window), {0, 2, 3, 1}), {1, -1, outputs});
  };
  Value* scores = net.join({head(), head()});
  return net.op(net.pick<Name>({"Softmax", "Sigmoid", "Exp"}), {scores});
}

Value* inverted_residual(Net& net) {
  const int64_t narrow = net.pick({16, 24, 32, 40, 80, 112});
  const int64_t wide = narrow * net.pick({3, 4, 6});
  const Name kind = net.pick<Name>({"Relu", "Clip", "SiLU", "SiLU", "HardSwish", "Gelu"});
  Value* x = net.conv(picture(net, narrow, 4 * wide * (narrow + 150)), narrow);
  for (int block = 0; block < 2; ++block) {
    Value* y = net.activate(net.conv(x, wide), kind);
    y = net.activate(net.depthwise(y, net.pick({3, 5})), kind);
    if (net.toss()) {
      Value* gate = net.activate(net.conv(net.op("GlobalAveragePool", {y}), narrow));
      y = net.op("Mul",
                 {y, net.op(kind == "SiLU" ? "Sigmoid" : "HardSigmoid", {net.conv(gate, wide)})});
    }
    x = net.op("Add", {net.conv(y, narrow), x});
  }
  return ending(net, net.conv(x, narrow));
}

Value* shuffle(Net& net) {
  const int64_t half = net.pick({16, 24, 32, 48, 58, 96});
  Value* x = net.activate(net.conv(picture(net, 2 * half, 8 * half * (half + 150)), 2 * half));
  const int64_t side = Net::dim(x, 2);
  const bool shuffles = net.toss();
  for (int block = 0; block < 2; ++block) {
    Value* y = net.depthwise(net.activate(net.conv(net.channels(x, 0, half), half)), 3);
    x = net.join({net.channels(x, half, 2 * half), net.activate(net.conv(y, half))});
    if (!shuffles) continue;
    x = net.transpose(net.reshape(x, {1, 2, half, side, side}), {0, 2, 1, 3, 4});
    x = net.reshape(x, {1, 2 * half, side, side});
  }
  return net.conv(x, half);
}

Value* enlarge(Net& net, Value* x) {
  const Name mode = net.pick<Name>({"nearest", "nearest", "linear", "linear", ""});
  const int64_t channels = Net::dim(x, 1);
  if (mode.empty()) {
    Value* kernel = net.weights({channels, net.pick({8, channels}), 2, 2}, channels);
    return net.op("ConvTranspose", {x, kernel}, {{"strides", Shape{2, 2}}});
  }
  return net.op("Resize", {x, nullptr, net.constant(Tensor::vector<float>({1, 1, 2, 2}))},
                {{"mode", std::string(mode)},
                 {"coordinate_transformation_mode", mode == "linear" ? "half_pixel" : "asymmetric"},
                 {"nearest_mode", "floor"}});
}

Value* pyramid(Net& net) {
  const int64_t channels = net.pick({16, 20, 32, 64, 128});
  Value* x =
      net.activate(net.conv(picture(net, channels, channels * (channels + 300) * 3), channels));
  Value* y = net.pool(net.pick<Name>({"MaxPool", "AveragePool"}), x, 2, 2);
  y = net.activate(net.conv(y, channels));
  // A Slice leaves the channels out of their blocks.
  y = enlarge(net, net.toss() ? y : net.channels(y, 0, channels - 4));
  if (net.toss()) return ending(net, net.conv(enlarge(net, net.conv(y, 16, 1, 2)), 16));
  return ending(net, net.conv(net.join({x, y}), 16));
}

/// One operator three times, between convolutions that take less than it does.
Value* operators(Net& net) {
  const int64_t channels = net.pick({16, 32, 12});
  const Name type = net.pick<Name>({"Add", "Mul", "Sigmoid", "LeakyRelu", "MaxPool", "AveragePool",
                                    "Concat", "BatchNormalization"});
  Value* x = net.conv(picture(net, channels, 800 * channels), channels);
  for (int step = 0; step < 3; ++step) {
    Value* y = net.conv(x, channels);
    if (type == "BatchNormalization") {
      Value* ones = net.constant(Tensor::vector(std::vector<float>(channels, 1)));
      x = net.op(type, {net.activate(y), net.weights({channels}), ones, ones, ones});
    } else if (type.ends_with("Pool")) {
      x = net.pool(type, y, net.pick({3, 5}), 1);
    } else if (type == "Concat") {
      x = net.join({y, x});
    } else {
      // With a second reader, a convolution's result takes no operator into its kernel.
      Value* made = type == "Add" || type == "Mul" ? net.op(type, {y, x}) : net.op(type, {y});
      x = net.conv(net.join({made, y}), channels);
    }
  }
  return net.conv(x, channels);
}

Value* audio(Net& net) {
  const int64_t length = net.pick({2, 4, 8, 30, 100, 400});
  const int64_t channels = net.pick({32, 64, 128, 129, length < 400 ? 256 : 80});
  Value* x = nullptr;
  if (net.toss()) {
    x = net.input({1, channels, length});
  } else {
    const int64_t hop = net.pick({4, 64, 128});
    x = net.conv(net.input({1, 1, length * hop}), channels, 2 * hop, hop);
  }
  const bool is_separable = net.pick({0, 0, 1}) == 1;
  for (int step = 0; step < 3; ++step) {
    if (is_separable) x = net.depthwise(x, net.pick({5, 15}));
    const int64_t outputs = net.pick({64, 128});
    x = net.activate(net.conv(x, outputs, is_separable ? 1 : 3, net.pick({1, 1, 2})));
  }
  return x;
}

Value* perceptron(Net& net, int64_t rows, int64_t inputs, int64_t outputs) {
  const bool has_bias = net.toss();
  Value* x = net.input({1, rows, inputs});
  return net.linear(net.linear(x, outputs, has_bias), inputs, has_bias);
}

Value* small_matrices(Net& net) {
  const int64_t rows = net.pick({1, 1, 4, 16, 64, 200});
  const int64_t inputs = net.pick({32, 128, 256, 384});
  return perceptron(net, rows, inputs, net.pick({10, 64, 384, 1024}));
}

Value* large_matrices(Net& net) {
  const int64_t rows = net.pick({1, 1, 1, 16, 64, 128});
  const int64_t inputs = net.pick({512, 768, 1024});
  return perceptron(net, rows, inputs, rows == 1 ? net.pick({1024, 3072}) : net.pick({512, 1280}));
}

Value* transformer(Net& net) {
  const int64_t head = net.pick({32, 64});
  const int64_t size = net.pick({64, 128, 256, 384});
  const int64_t tokens = net.pick({1, 16, 50, size > 256 ? 32 : 128, size > 128 ? 64 : 320});
  const bool is_spelt_out = net.toss();
  Value* x = net.input({1, tokens, size});
  Value* y = net.normalize(x, is_spelt_out);
  const auto heads = [&](const Shape& order) {
    return net.transpose(net.reshape(net.linear(y, size), {1, tokens, size / head, head}), order);
  };
  Value* scores = net.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  scores = net.op("Div", {scores, net.number(8)});
  if (net.toss()) scores = net.op("Add", {scores, net.weights({1, 1, 1, tokens})});
  y = net.op("MatMul", {net.op("Softmax", {scores}), heads({0, 2, 1, 3})});
  y = net.linear(net.reshape(net.transpose(y, {0, 2, 1, 3}), {1, tokens, size}), size);
  x = net.op("Add", {y, x});
  y = net.linear(net.normalize(x, is_spelt_out), size * net.pick({2, 4}));
  y = net.activate(y, net.pick<Name>({"Gelu", "Gelu", "Relu", "SiLU"}));
  return net.op("Add", {net.linear(y, size), x});
}

/// As ConvNeXt's, with matrices between convolutions.
Value* mixed_block(Net& net) {
  const int64_t channels = net.pick({40, 64, 96, 160});
  Value* x = net.conv(picture(net, channels, 10 * channels * (channels + 100)), channels);
  Value* y = net.normalize(net.transpose(net.depthwise(x, 7), {0, 2, 3, 1}), net.toss());
  if (net.toss()) {
    y = net.activate(net.conv(net.transpose(y, {0, 3, 1, 2}), 4 * channels), "Gelu");
    return net.conv(net.op("Add", {net.conv(y, channels), x}), channels);
  }
  y = net.linear(net.activate(net.linear(y, 4 * channels), "Gelu"), channels);
  return net.conv(net.op("Add", {net.transpose(y, {0, 3, 1, 2}), x}), channels);
}

Value* recurrent(Net& net) {
  const int64_t hidden = net.pick({32, 64, 96, 128, 256});
  const int64_t inputs = net.pick({40, 128, 256});
  const bool is_lstm = net.pick({0, 1, 1}) == 1;
  const int64_t gates = hidden * (is_lstm ? 4 : 3);
  Value* x = net.input({net.pick({1, 1, 10, 50}), 1, inputs});
  return net.op(
      is_lstm ? "LSTM" : "GRU",
      {x, net.weights({1, gates, inputs}, inputs), net.weights({1, gates, hidden}, hidden)},
      {{"hidden_size", hidden}});
}

/// What nodes take apart from their data, and the operators that stay float beside large layers.
Value* glue(Net& net) {
  const int64_t rows = net.pick({1, 1, 4, 64, 512});
  const int64_t size = net.pick({16, 64, 256});
  const Name type = net.pick<Name>({"Add", "Mul", "Tanh", "Relu", "Concat", "Transpose", "Softmax",
                                    "Softmax", "ReduceMean", "LayerNormalization"});
  const int64_t axis = net.pick({-1, 1});
  const bool has_views = net.toss();
  Value* first = net.input({1, rows, size});
  Value* x = first;
  for (int64_t left = rows > 4 ? 4 : net.pick({8, 24}); left > 0; --left) {
    if (type == "Concat") {
      x = net.channels(net.join({x, first}), 1, rows + 1);
    } else if (type == "Transpose") {
      x = net.op("Add", {net.reshape(net.transpose(x, {0, 2, 1}), {1, rows, size}), first});
    } else if (type == "ReduceMean") {
      x = net.op("Add", {first, net.op(type, {x}, {{"axes", Shape{-1}}})});
    } else if (type == "Softmax") {
      x = net.op(type, {x}, {{"axis", axis}});
    } else if (type == "LayerNormalization") {
      x = net.normalize(x, false);
    } else {
      x = type == "Add" || type == "Mul" ? net.op(type, {x, first}) : net.op(type, {x});
    }
    if (has_views)
      x = net.op("Squeeze",
                 {net.op("Neg", {net.op("Unsqueeze", {x, net.ints({0})})}), net.ints({1})});
  }
  return x;
}

using enum ProbeFamily::Layers;

constexpr auto kFamilies = std::to_array<ProbeFamily>({
    {pointwise},
    {residual},
    {deep_stage, kConvolutions, true},
    {depthwise},
    {stem},
    {grouped},
    {grouped},
    {wide_groups},
    {detection_heads},
    {inverted_residual},
    {shuffle},
    {pyramid},
    {pyramid},
    {operators},
    {audio},
    {mixed_block},
    {small_matrices, kMatrices},
    {large_matrices, kMatrices, true},
    {transformer, kMatrices},
    {transformer, kMatrices, true},
    {recurrent, kRecurrent},
    {glue, kNone},
    {glue, kNone},
});

}  // namespace

std::span<const ProbeFamily> probe_families() { return kFamilies; }

}  // namespace onnxquant
