#include "onnxquant/pipeline/config.h"

#include "onnxquant/system/paths.h"
#include "testing/expectations.h"

namespace onnxquant {
namespace {

Settings read(std::string_view text) {
  Settings settings;
  apply_config(text, "project/quant.json", settings);
  return settings;
}

// Users have stored files like this one. It must open whole in every later release.
constexpr std::string_view kVersion1 = R"({
  "version": 1,
  "calib": "photos", "samples": 64, "stats": "/data/all.stats",
  "mean": [0.5, 0.25, 0.125], "std": 2, "resize": "crop", "size": "48x64", "bgr": true,
  "target": "openvino", "prefer": "size", "exclude": ["head", "op:Gemm"], "include": "body",
  "weights": "int8", "activations": "uint8", "float-type": "fp32",
  "per-channel": false, "reduce-range": true, "external-data": true,
  "method": "percentile", "percentile": 99.9, "effort": "best", "keep-sqnr": 30, "min-sqnr": 20.5,
  "report": ["a.json", "b.html"], "threads": 3,
  "nodes": [
    {"match": "stem", "quantize": true, "method": "minmax", "per-channel": true},
    {"match": "tail*", "input-range": [-1, 6]}
  ]
})";

TEST(Config, Version1SetsTheSamples) {
  const Settings settings = read(kVersion1);
  const SampleOptions& samples = settings.request.samples;
  EXPECT_EQ(samples.path, os::path_in("project", "photos"));
  EXPECT_EQ(samples.limit, 64);
  EXPECT_EQ(samples.image.mean, (std::vector{0.5F, 0.25F, 0.125F}));
  EXPECT_EQ(samples.image.std, std::vector{2.0F});
  EXPECT_EQ(samples.image.resize, ResizeMode::kCrop);
  EXPECT_EQ(samples.image.size->height, 48);
  EXPECT_TRUE(samples.image.bgr);
  EXPECT_EQ(settings.request.statistics, "/data/all.stats");
  EXPECT_EQ(settings.request.min_sqnr_db, 20.5);
  EXPECT_TRUE(settings.request.save.external_data);
  EXPECT_EQ(settings.reports,
            (std::vector{os::path_in("project", "a.json"), os::path_in("project", "b.html")}));
  EXPECT_EQ(settings.threads, 3);
}

TEST(Config, Version1SetsTheQuantization) {
  const QuantOptions quant = read(kVersion1).request.quant;
  EXPECT_EQ(quant.target, "openvino");
  EXPECT_EQ(quant.prefer, Preference::kSize);
  EXPECT_EQ(join(quant.exclude) + "; " + join(quant.include), "head, op:Gemm; body");
  EXPECT_EQ(cat(*quant.weights, *quant.activations, *quant.float_type), "int8uint8float32");
  EXPECT_TRUE(!quant.per_channel && quant.reduce_range);
  EXPECT_EQ(quant.ranges.method, Method::kPercentile);
  EXPECT_EQ(quant.ranges.percentile, 99.9);
  EXPECT_EQ(quant.effort, Effort::kBest);
  EXPECT_EQ(quant.keep_sqnr_db, 30);
  ASSERT_EQ(quant.overrides.size(), 2);
  EXPECT_EQ(quant.overrides[0].pattern, "stem");
  EXPECT_TRUE(*quant.overrides[0].quantize && *quant.overrides[0].per_channel);
  EXPECT_EQ(quant.overrides[0].method, Method::kMinMax);
  EXPECT_EQ(quant.overrides[1].input_range->max, 6);
}

TEST(Config, TakesFilesAsEditorsSaveThem) {
  const Settings settings = read(
      "\xEF\xBB\xBF{ // why\r\n\"min_sqnr\": \"20\", \"samples\": 8.0, \"method\": \"MSE\",\r\n"
      "\"target\": null}\r\n");
  EXPECT_EQ(settings.request.min_sqnr_db, 20);
  EXPECT_EQ(settings.request.samples.limit, 8);
  EXPECT_EQ(settings.request.quant.ranges.method, Method::kMse);
  EXPECT_EQ(settings.request.quant.target, "onnxruntime");
}

TEST(Config, NamesTheFileTheKeyAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"metod": "mse"})", "'project/quant.json': 'metod': no such key"},
      {R"({"method": "kl"})", "'method': expected one of auto"},
      {R"({"min-sqnr": 1, "min_sqnr": 2})", "set twice"},
      {R"({"min-sqnr": "20,5"})", "expected a number"},
      {R"({"mean": "0,5"})", "one for each channel"},
      {R"({"future": 1, "version": 2})", "upgrade"},
      {R"({"nodes": [{"quantize": false}]})", "needs a 'match'"},
      {R"({"nodes": [{"match": "a", "input-range": [2, 1]}]})", "min below max"},
      {"{\n\"method\" \"mse\"}", "line 2"},
      {"[]", "expected an object"},
      {std::string(100000, '['), "nested too deeply"},
  };
  for (const auto& [text, words] : cases) {
    EXPECT_TRUE(fails_with(words, [&] { read(text); })) << words;
  }
}

}  // namespace
}  // namespace onnxquant
