#include "onnxquant/samples/npz.h"

#include "context.h"
#include "file_listing.h"
#include "onnxquant/samples/npy.h"
#include "onnxquant/support/mapped_file.h"
#include "zip.h"

namespace onnxquant {

void write_npz(AtomicFile& file, const NamedTensors& tensors) {
  ZipWriter archive(file);
  for (const auto& [name, tensor] : tensors) {
    const NpyParts parts = with_context(quote(name), [&] { return format_npy(tensor); });
    archive.add(name + ".npy", parts.head, parts.elements.bytes());
  }
  archive.finish();
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  AtomicFile file(path);
  write_npz(file, tensors);
  file.commit();
}

std::vector<std::string> npz_names(const std::string& path) {
  const MappedFile file(path);
  std::vector<std::string> names;
  for (const ZipEntry& entry : with_context(quote(path), [&] { return list_zip(file.bytes()); })) {
    names.push_back(entry.name.substr(0, entry.name.rfind(".npy")));
  }
  return names;
}

std::vector<std::string> array_files(const std::string& path) { return list_files(path).arrays; }

}  // namespace onnxquant
