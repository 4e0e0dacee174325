#include "onnxquant/samples/npz.h"

#include "context.h"
#include "onnxquant/samples/npy.h"
#include "zip.h"

namespace onnxquant {

void write_npz(const std::string& path, const NamedTensors& tensors) {
  ZipWriter archive(path);
  for (const auto& [name, tensor] : tensors) {
    const NpyParts parts = with_context(quote(name), [&] { return format_npy(tensor); });
    archive.add(name + ".npy", parts.head, parts.elements.bytes());
  }
  archive.commit();
}

}  // namespace onnxquant
