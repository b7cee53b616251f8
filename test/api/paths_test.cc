// Every path that the interface takes is UTF-8.

#include <nlohmann/json.hpp>

#include "test/api/support.h"
#include "test/support/scratch.h"

namespace frit::test {
namespace {

using namespace testing;
namespace fs = std::filesystem;

constexpr int64_t kWidth = 128;

class UnicodePaths : public InScratch {
 protected:
  // The file that the model names holds ones.
  std::string WriteModel(const std::string& name, const std::string& location) const {
    const std::vector<float> ones(kWidth * kWidth, 1);
    Write("веса.bin", {reinterpret_cast<const char*>(ones.data()), ones.size() * sizeof(float)});
    return Write(name, Serialize(R"(g (float[1, 128] x) => (y) <float[128, 128] w = ["location": ")" + location +
                                 R"("]> { y = MatMul(x, w) })"))
        .string();
  }

  static void ExpectToRun(const Session& session) {
    const std::vector<float> x(kWidth, 2);
    EXPECT_THAT(Elements(session.Run({{"x", Value::Borrow(x.data(), {1, kWidth})}})[0]), Each(2 * kWidth));
  }

  const std::string model = WriteModel("模型.onnx", "веса.bin");
};

TEST_F(UnicodePaths, NameAModelAndItsData) {
  ExpectToRun(Session(model));
  EXPECT_FAILS(Session(PathOf("没有.onnx")), FRIT_NOT_FOUND, "没有.onnx");
}

TEST_F(UnicodePaths, NameASavedModel) {
  Optimize(model, PathOf("βέλτιστο.onnx"));
  EXPECT_TRUE(fs::exists(folder / u8"βέλτιστο.onnx"));
  ExpectToRun(Session(PathOf("βέλτιστο.onnx")));
  EXPECT_FAILS(Optimize(model, PathOf("веса.bin")), FRIT_INVALID, "the model is read from that file");
}

TEST_F(UnicodePaths, NameAValue) {
  const std::vector<uint8_t> line_ends = {'\n', '\r', '\n', 0x1A, 1};
  Value::Borrow(line_ends.data(), {5}).Save(PathOf("値.npy"));
  EXPECT_EQ(Elements<uint8_t>(Value::Load(PathOf("値.npy"))), line_ends);
}

TEST_F(UnicodePaths, NameACache) {
  Options options;
  options.SetWeightCache(PathOf("缓存"));
  for (int load = 0; load < 2; ++load) {
    const Session session(model, options);
    ExpectToRun(session);
    EXPECT_EQ(nlohmann::json::parse(session.Explain())["mapped_weight_bytes"], kWidth * kWidth * sizeof(float));
  }
  EXPECT_FALSE(fs::is_empty(folder / u8"缓存"));
}

TEST_F(UnicodePaths, NameAProfile) {
  Options options;
  const Session session(model, options.SetProfiling(PathOf("профиль")));
  ExpectToRun(session);
  const std::string profile = session.EndProfiling();
  EXPECT_THAT(profile, StartsWith(PathOf("профиль")));
  EXPECT_GT(fs::file_size(profile), 0);
}

TEST_F(UnicodePaths, NameAGeneratorsFolder) {
  Write("genai_config.json", R"({"model": {"decoder": {"filename": "没有.onnx"}}})");
  EXPECT_FAILS(Generator(folder.string()), FRIT_NOT_FOUND, "没有.onnx");
}

}  // namespace
}  // namespace frit::test
