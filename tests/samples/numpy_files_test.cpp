#include <random>

#include "../../src/samples/array_file.h"
#include "onnxquant/samples/npy.h"
#include "onnxquant/samples/npz.h"
#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/mapped_file.h"
#include "testing/expectations.h"
#include "testing/scratch_folder.h"

namespace onnxquant {
namespace {

NamedTensors assorted_tensors() {
  return {{"a/b:0", Tensor::of<float>({2, 2}, {1, 2, 3, 4})},
          {"größe", Tensor::scalar<int64_t>(-7)},
          {"empty", Tensor::zeros(DataType::kBool, {0, 3})},
          {"text", Tensor::of_strings({3}, {"", "é€😀", "plain"})}};
}

std::string npz_bytes(const NamedTensors& tensors) {
  const ScratchFolder folder;
  write_npz(folder / "a.npz", tensors);
  return std::string(MappedFile(folder / "a.npz").bytes());
}

NamedTensors parse_npz(std::string_view bytes) {
  const ScratchFolder folder;
  write_file(folder / "a.npz", bytes);
  const ArrayFile file(folder / "a.npz");
  NamedTensors tensors;
  for (const auto& array : file.arrays()) tensors.emplace_back(array->name(), array->read());
  return tensors;
}

std::string npy_bytes(const std::string& descr, const std::string& shape, size_t data_size) {
  const std::string dict =
      cat("{'descr': '", descr, "', 'fortran_order': True, 'shape': ", shape, "}");
  return cat("\x93NUMPY\1", '\0', static_cast<char>(dict.size()), '\0', dict,
             std::string(data_size, 'x'));
}

TEST(NumpyFiles, WhatIsWrittenIsReadBack) {
  const NamedTensors written = assorted_tensors();
  const NamedTensors read = parse_npz(npz_bytes(written));
  ASSERT_EQ(read.size(), written.size());
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(read[i].first, written[i].first);
    EXPECT_TRUE(identical(read[i].second, written[i].second)) << read[i].first;
  }
  EXPECT_TRUE(parse_npz(npz_bytes({})).empty());
}

TEST(NumpyFiles, TypesThatNumpyLacksAreWidened) {
  const Tensor values = Tensor::vector<float>({-2, 3});
  const NamedTensors read = parse_npz(
      npz_bytes({{"b", values.cast(DataType::kBfloat16)}, {"i", values.cast(DataType::kInt4)}}));
  EXPECT_TRUE(identical(read[0].second, values));
  EXPECT_TRUE(identical(read[1].second, values.cast(DataType::kInt8)));
}

TEST(NumpyFiles, EveryCutOfAnArchiveIsRefused) {
  const std::string bytes = npz_bytes(assorted_tensors());
  // The plain end record only repeats what the zip64 one says.
  for (size_t size = 0; size < bytes.size() - 20; ++size) {
    EXPECT_THROW(parse_npz(bytes.substr(0, size)), Error) << size;
  }
}

TEST(NumpyFiles, AChangedByteIsRefusedOrChangesNoValue) {
  const NamedTensors written{assorted_tensors()[0]};
  const std::string bytes = npz_bytes(written);
  std::mt19937 random(1);
  int refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ (1 + random() % 255));
    try {
      for (const auto& [name, tensor] : parse_npz(changed)) {
        EXPECT_TRUE(identical(tensor, written[0].second)) << at;
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 128);
}

TEST(NumpyFiles, BadHeadersAreNamed) {
  const auto fails = [](const std::string& words, const std::string& bytes) {
    return fails_with(words, [&] { parse_npy(bytes); });
  };
  EXPECT_EQ(parse_npy(npy_bytes(">i2", "(2L, 3L)", 12)).shape(), (Shape{2, 3}));
  EXPECT_TRUE(fails("11 bytes follow", npy_bytes(">i2", "(2, 3)", 11)));
  EXPECT_TRUE(fails("negative", npy_bytes("<f4", "(-1,)", 4)));
  EXPECT_TRUE(fails("too large", npy_bytes("<f4", "(4294967296, 4294967296)", 0)));
  EXPECT_TRUE(fails("0 bytes follow", npy_bytes("<f4", "(4611686018427387904,)", 0)));
  EXPECT_TRUE(fails("bad shape", npy_bytes("<f4", "(1, x)", 4)));
  EXPECT_TRUE(fails("'|O'", npy_bytes("|O", "(1,)", 8)));
  EXPECT_TRUE(fails("not an npy file", "1,2,3\n"));
}

}  // namespace
}  // namespace onnxquant
