#include "onnxquant/samples/npz.h"

#include "array_file.h"
#include "context.h"

namespace onnxquant {

NamedTensors parse_npz(std::string_view bytes) {
  NamedTensors tensors;
  for (const auto& array : list_npz(bytes, nullptr)) {
    with_context(cat("array ", quote(array->name())),
                 [&] { tensors.emplace_back(array->name(), array->read()); });
  }
  return tensors;
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  ZipWriter archive(path);
  for (const auto& [name, tensor] : tensors) {
    const NpyParts parts = with_context(quote(name), [&] { return format_npy(tensor); });
    archive.add(name + ".npy", parts.head, parts.elements.bytes());
  }
  archive.commit();
}

}  // namespace onnxquant
