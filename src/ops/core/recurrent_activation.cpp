#include "recurrent_activation.h"

#include <algorithm>
#include <cmath>

#include "onnxquant/compute/vector.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

template <compute::Unary kFunction>
void vectorized(std::span<float> values, float /*alpha*/, float /*beta*/) {
  compute::apply(kFunction, values, values.data());
}

template <float (*kFunction)(float, float, float)>
void each(std::span<float> values, float alpha, float beta) {
  for (float& value : values) value = kFunction(value, alpha, beta);
}

float relu(float x, float, float) { return std::max(x, 0.0F); }
float affine(float x, float alpha, float beta) { return alpha * x + beta; }
float leaky_relu(float x, float alpha, float) { return x < 0 ? alpha * x : x; }
float thresholded_relu(float x, float alpha, float) { return x > alpha ? x : 0; }
float scaled_tanh(float x, float alpha, float beta) { return alpha * std::tanh(beta * x); }
float hard_sigmoid(float x, float alpha, float beta) {
  return std::clamp(alpha * x + beta, 0.0F, 1.0F);
}
float elu(float x, float alpha, float) { return x < 0 ? alpha * std::expm1(x) : x; }
float softsign(float x, float, float) { return x / (1 + std::abs(x)); }
float softplus(float x, float, float) {
  return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
}

struct Definition {
  std::string_view lowercase_name;
  int parameters;
  RecurrentActivation with_defaults;
};

constexpr Definition kDefinitions[] = {
    {"sigmoid", 0, {vectorized<compute::Unary::kSigmoid>}},
    {"tanh", 0, {vectorized<compute::Unary::kTanh>}},
    {"relu", 0, {each<relu>}},
    {"affine", 2, {each<affine>, 1, 0}},
    {"leakyrelu", 1, {each<leaky_relu>, 0.01F}},
    {"thresholdedrelu", 1, {each<thresholded_relu>, 1}},
    {"scaledtanh", 2, {each<scaled_tanh>, 1, 1}},
    {"hardsigmoid", 2, {each<hard_sigmoid>, 0.2F, 0.5F}},
    {"elu", 1, {each<elu>, 1}},
    {"softsign", 0, {each<softsign>}},
    {"softplus", 0, {each<softplus>}},
};

const Definition& find_definition(std::string_view name) {
  const auto* found =
      std::ranges::find(kDefinitions, lower_case(name), &Definition::lowercase_name);
  if (found == std::end(kDefinitions)) fail<UnsupportedError>("unknown activation ", quote(name));
  return *found;
}

}  // namespace

std::vector<RecurrentActivation> read_recurrent_activations(
    const Attributes& attributes, const std::vector<std::string>& defaults, size_t directions) {
  const std::vector<std::string> names = attributes.get_strings("activations");
  const size_t count = defaults.size() * directions;
  require(names.empty() || names.size() >= count, "it needs ", count, " activations");
  const std::vector<float> alphas = attributes.get_floats("activation_alpha");
  const std::vector<float> betas = attributes.get_floats("activation_beta");
  std::vector<RecurrentActivation> activations;
  for (size_t i = 0, alpha = 0, beta = 0; i < count; ++i) {
    const Definition& definition =
        find_definition(names.empty() ? defaults[i % defaults.size()] : names[i]);
    RecurrentActivation& activation = activations.emplace_back(definition.with_defaults);
    if (definition.parameters > 0 && alpha < alphas.size()) activation.alpha = alphas[alpha++];
    if (definition.parameters > 1 && beta < betas.size()) activation.beta = betas[beta++];
  }
  return activations;
}

}  // namespace onnxquant
