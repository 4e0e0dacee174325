#include "onnxquant/ir/attributes.h"

#include <algorithm>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

template <class T>
const T& get(const Attributes& attributes, std::string_view name, const T* fallback = nullptr) {
  const Attribute* attribute = attributes.find(name);
  const T* value = attribute ? std::get_if<T>(attribute) : fallback;
  if (!value)
    fail("the attribute ", quote(name), attribute ? " has the wrong type" : " is missing");
  return *value;
}

}  // namespace

Attributes::Attributes() = default;

Attributes::Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

const Attribute* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  return found == entries_.end() ? nullptr : &found->second;
}

void Attributes::set(std::string_view name, Attribute value) {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == entries_.end()) {
    entries_.emplace_back(name, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

int64_t Attributes::get_int(std::string_view name) const { return get<int64_t>(*this, name); }

int64_t Attributes::get_int(std::string_view name, int64_t fallback) const {
  return get(*this, name, &fallback);
}

float Attributes::get_float(std::string_view name, float fallback) const {
  return get(*this, name, &fallback);
}

std::string Attributes::get_string(std::string_view name, std::string_view fallback) const {
  return has(name) ? get<std::string>(*this, name) : std::string(fallback);
}

const Tensor& Attributes::get_tensor(std::string_view name) const {
  return get<Tensor>(*this, name);
}

std::vector<int64_t> Attributes::get_ints(std::string_view name,
                                          const std::vector<int64_t>& fallback) const {
  return get(*this, name, &fallback);
}

std::vector<float> Attributes::get_floats(std::string_view name,
                                          const std::vector<float>& fallback) const {
  return get(*this, name, &fallback);
}

std::vector<std::string> Attributes::get_strings(std::string_view name) const {
  const std::vector<std::string> none;
  return get(*this, name, &none);
}

}  // namespace onnxquant
