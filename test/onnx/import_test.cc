#include "src/onnx/import.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ImportFiles : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string Write(const std::string& name, std::string_view bytes, int64_t offset = 0) {
    std::ofstream(folder_ / name, std::ios::binary).seekp(offset) << bytes;
    return folder_ / name;
  }

  // Looks up elements of a table that is in another file.
  static std::string Lookup(int64_t count, std::string_view location, int64_t offset) {
    return Serialize(StrCat("g (int64[N] i) => (y) <uint8[", count, R"(] table = ["location": ")", location,
                            R"(", "offset": ")", offset, R"("]> { y = Gather(table, i) })"));
  }

  static std::vector<double> Read(Model model, const std::vector<int64_t>& indices) {
    return Outputs(*Check(Load(std::move(model))), {{"i", Tensor::Vector<int64_t>(indices)}})[0].ToDoubles();
  }

  std::filesystem::path folder_ = std::filesystem::temp_directory_path() / StrCat("frit modèle ", getpid());
};

TEST_F(ImportFiles, ExternalDataMayPassTwoGigabytes) {
  const int64_t count = (int64_t{1} << 31) + 5;
  const int64_t offset = (int64_t{1} << 32) + 1;
  Write("weights", "\x07\x09", offset + count - 2);  // The rest of the file is a hole.
  const std::string path = Write("model.onnx", Lookup(count, "weights", offset));
  EXPECT_THAT(Read(Check(ImportFile(path)), {0, count - 2, -1}), testing::ElementsAre(0, 7, 9));
}

TEST_F(ImportFiles, AModelInMemoryNeedsAFolderForItsExternalData) {
  Write("weights", "\x01\x02\x03");
  const std::string bytes = Lookup(2, "weights", 1);
  EXPECT_THAT(Read(Check(ImportBytes(bytes, folder_)), {1, 0}), testing::ElementsAre(3, 2));
  EXPECT_THAT(ImportBytes(bytes).status().message(), AllOf(HasSubstr("'weights'"), HasSubstr("name its folder")));
}

TEST_F(ImportFiles, ASessionOutlivesItsFiles) {
  Write("weights", std::string(1 << 16, '\x05'));
  const std::unique_ptr<Session> session =
      Check(Load(Check(ImportFile(Write("model.onnx", Lookup(1 << 16, "weights", 0))))));
  Write("weights", "");
  EXPECT_THAT(Outputs(*session, {{"i", Ints({1}, {-1})}})[0].ToDoubles(), testing::ElementsAre(5));
}

TEST_F(ImportFiles, BadExternalDataIsNamed) {
  Write("weights", "abc");
  const auto failure = [&](int64_t count, std::string_view location) {
    return std::string(ImportFile(Write("model.onnx", Lookup(count, location, 0))).status().message());
  };
  EXPECT_THAT(failure(4, "weights"), AllOf(HasSubstr("tensor 'table'"), HasSubstr("cut short")));
  EXPECT_THAT(failure(3, "absent"), HasSubstr("absent"));
  EXPECT_THAT(failure(3, "../weights"), HasSubstr("inside the model's folder"));
  EXPECT_THAT(failure(3, (folder_ / "weights").string()), HasSubstr("inside the model's folder"));
}

TEST_F(ImportFiles, ALengthOfZeroIsLeftOpen) {
  Write("weights", "\x01\x02\x03");
  const std::string bytes = Serialize(R"(g (int64[N] i) => (y)
      <uint8[2] table = ["location": "weights", "offset": "1", "length": "0"]> { y = Gather(table, i) })");
  EXPECT_THAT(Read(Check(ImportBytes(bytes, folder_)), {1, 0}), testing::ElementsAre(3, 2));
}

TEST_F(ImportFiles, SymbolicLinksMayNotLeadOutOfTheFolder) {
  namespace fs = std::filesystem;
  for (const char* name : {"model/inner", "model-private"}) fs::create_directories(folder_ / name);
  Write("model-private/secret", "abc");
  Write("model/inner/weights", "\x01\x02\x03");
  fs::create_symlink("../model-private/secret", folder_ / "model/file");
  fs::create_symlink(folder_ / "model-private", folder_ / "model/folder");
  fs::create_symlink("file", folder_ / "model/chain");
  fs::create_symlink("inner/weights", folder_ / "model/inside");
  fs::create_symlink("model", folder_ / "alias");
  for (const char* location : {"file", "folder/secret", "chain"}) {
    const std::string bytes = Lookup(3, location, 0);
    EXPECT_THAT(ImportFile(Write("model/model.onnx", bytes)).status().message(), HasSubstr("symbolic link"));
    EXPECT_THAT(ImportBytes(bytes, folder_ / "model").status().message(), HasSubstr("symbolic link"));
  }
  Write("model/model.onnx", Lookup(3, "inside", 0));
  EXPECT_THAT(Read(Check(ImportFile(folder_ / "alias/model.onnx")), {2}), testing::ElementsAre(3));
}

TEST_F(ImportFiles, AModelMayHaveMoreFilesThanAProcessCanOpen) {
  constexpr int kFiles = 100;
  std::string weights;
  std::string names;
  for (int i = 0; i < kFiles; ++i) {
    Write(StrCat("w", i), std::string(1 << 14, static_cast<char>(i)));
    absl::StrAppend(&weights, i > 0 ? ", " : "", "uint8[16384] w", i, R"( = ["location": "w)", i, R"("])");
    absl::StrAppend(&names, i > 0 ? ", " : "", "w", i);
  }
  const auto open_files = [] { return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd")); };
  const int64_t before = open_files();
  Model model = Check(ImportFile(
      Write("model.onnx", Serialize(StrCat("g (int64[N] i) => (y) <", weights, "> { all = Concat <axis = 0> (", names,
                                           ") y = Gather(all, i) }")))));
  EXPECT_LT(open_files() - before, kFiles / 4);
  EXPECT_THAT(Read(std::move(model), {1 << 14, -1}), testing::ElementsAre(1, kFiles - 1));
  EXPECT_EQ(open_files(), before);
}

TEST(Import, SaysWhatAFileIsInsteadOfAModel) {
  const std::string model = Serialize("g (float x) => (y) { y = Relu(x) }");
  EXPECT_THAT(ImportBytes("").status().message(), HasSubstr("empty"));
  EXPECT_THAT(ImportBytes("version https://git-lfs.github.com/spec/v1\n").status().message(), HasSubstr("Git LFS"));
  EXPECT_THAT(ImportBytes("\n<!DOCTYPE html>").status().message(), HasSubstr("web page"));
  EXPECT_THAT(ImportBytes(std::string_view(model).substr(0, 20)).status().message(), HasSubstr("cut short"));
}

TEST(Import, SortsNodesAndRejectsBrokenGraphs) {
  const Inputs inputs = {{"x", Floats({}, {-2})}};
  EXPECT_TRUE(Close(Outputs("g (float x) => (y) { y = Relu(a)  a = Neg(x) }", inputs)[0], Floats({}, {2})));
  EXPECT_THAT(Failure("g (float x) => (y) { y = Add(x, a)  a = Neg(y) }", inputs), HasSubstr("cycle"));
  EXPECT_THAT(Failure("g (float x) => (y) { y = Add(x, ghost) }", inputs), HasSubstr("'ghost'"));
  EXPECT_THAT(Failure("g (float x) => (y) { y = Neg(x)  y = Abs(x) }", inputs), HasSubstr("'y'"));
}

TEST(Import, ListsEveryUnsupportedOperatorAtOnce) {
  EXPECT_THAT(Failure("g (float x) => (y) { a = Melt(x)  b = Relu(a)  y = Quench(b) }"),
              AllOf(HasSubstr("Melt"), HasSubstr("Quench")));
}

}  // namespace
}  // namespace frit::test
