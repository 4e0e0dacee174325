// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <string_view>

namespace onnxquant {

/// XXH3, which is the same on every machine and in every release. Chain calls through the seed.
/// It tells files apart; it does not withstand forgery.
uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

}  // namespace onnxquant
