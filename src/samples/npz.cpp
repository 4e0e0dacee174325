#include "onnxquant/samples/npz.h"

#include "context.h"
#include "file_listing.h"
#include "onnxquant/samples/npy.h"
#include "zip_reader.h"
#include "zip_writer.h"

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
  const ZipReader archive = with_context(quote(path), [&] { return ZipReader(path); });
  std::vector<std::string> names;
  for (const ZipMember& member : archive.members()) {
    names.push_back(member.name.substr(0, member.name.rfind(".npy")));
  }
  return names;
}

std::vector<std::string> array_files(const std::string& path) { return list_files(path).arrays; }

}  // namespace onnxquant
