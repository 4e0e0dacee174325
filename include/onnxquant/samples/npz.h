// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

class AtomicFile;

/// The same tensors always give the same bytes.
void write_npz(AtomicFile& file, const NamedTensors& tensors);
void write_npz(const std::string& path, const NamedTensors& tensors);

/// The names of the arrays in an npz file.
std::vector<std::string> npz_names(const std::string& path);
/// The npy and npz files among the samples at `path`.
std::vector<std::string> array_files(const std::string& path);

}  // namespace onnxquant
