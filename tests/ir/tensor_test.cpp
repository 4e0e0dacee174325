#include "onnxquant/ir/tensor.h"

#include "testing/expectations.h"

namespace onnxquant {
namespace {

TEST(Tensor, RefusesImpossibleSizes) {
  EXPECT_TRUE(fails_with("takes 8 bytes", [] { Tensor::copy_of(DataType::kFloat, {2}, "abc"); }));
  EXPECT_TRUE(fails_with("negative", [] { Tensor::zeros(DataType::kFloat, {-1}); }));
  EXPECT_TRUE(fails_with("limit", [] { Tensor::zeros(DataType::kFloat, {1 << 20, 1 << 20}); }));
  EXPECT_TRUE(fails_with("too large", [] { Tensor::zeros(DataType::kFloat, {0, 1LL << 62, 4}); }));
}

TEST(Tensor, IsExclusiveOnlyWhileUnshared) {
  const Tensor tensor = Tensor::zeros(DataType::kFloat, {2, 3});
  EXPECT_TRUE(tensor.is_exclusive());
  EXPECT_FALSE(tensor.reshaped({6}).is_exclusive());
}

TEST(Tensor, CastsRoundToNearestEven) {
  const Tensor values = Tensor::vector<float>({2049, 2051, 257, -1.9F});
  EXPECT_EQ(values.cast(DataType::kFloat16).to_ints(), (Shape{2048, 2052, 257, -1}));
  EXPECT_EQ(values.cast(DataType::kBfloat16).to_ints(), (Shape{2048, 2048, 256, -1}));
}

TEST(Tensor, PacksFourBitIntegersLowNibbleFirst) {
  const Tensor packed = Tensor::vector<int8_t>({1, -2, 7}).cast(DataType::kInt4);
  EXPECT_EQ(packed.bytes(), "\xe1\x07");
  EXPECT_EQ(packed.to_ints(), (Shape{1, -2, 7}));
}

}  // namespace
}  // namespace onnxquant
