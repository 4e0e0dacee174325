// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {

/// An attribute of a kind that we do not read, as the file encodes it.
struct OpaqueAttribute {
  std::string bytes;
};

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, OpaqueAttribute>;

/// A node's attributes other than its subgraphs, in the file's order. A getter throws if the
/// attribute is of another kind, or if it is missing and there is no fallback.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes();
  Attributes(std::initializer_list<Entry> entries);

  bool has(std::string_view name) const { return find(name) != nullptr; }
  const Attribute* find(std::string_view name) const;
  void set(std::string_view name, Attribute value);
  void erase(std::string_view name);
  const std::vector<Entry>& entries() const { return entries_; }

  int64_t get_int(std::string_view name) const;
  int64_t get_int(std::string_view name, int64_t fallback) const;
  float get_float(std::string_view name, float fallback) const;
  std::string get_string(std::string_view name, std::string_view fallback) const;
  const Tensor& get_tensor(std::string_view name) const;
  std::vector<int64_t> get_ints(std::string_view name,
                                const std::vector<int64_t>& fallback = {}) const;
  std::vector<float> get_floats(std::string_view name,
                                const std::vector<float>& fallback = {}) const;
  std::vector<std::string> get_strings(std::string_view name) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace onnxquant
