// What Frit promises of rights and of paths, in the forms that only Windows has.

#include <gmock/gmock.h>
#include <windows.h>

// After windows.h.
#include <sddl.h>

#include "src/base/atomic_file.h"
#include "src/base/mapped_file.h"
#include "src/base/paths.h"
#include "src/base/system/windows/win32.h"
#include "src/onnx/external_data.h"
#include "test/support/models.h"
#include "test/support/scratch.h"

namespace frit::test {
namespace {

using namespace testing;

using WindowsFiles = InScratch;

// In the notation of security descriptors, where WD is everyone.
std::string RightsOf(const std::filesystem::path& path, SECURITY_INFORMATION part = DACL_SECURITY_INFORMATION) {
  std::vector<char> descriptor(4096);
  DWORD size = 0;
  char* text = nullptr;
  if (!GetFileSecurityW(path.c_str(), part, descriptor.data(), descriptor.size(), &size) ||
      !ConvertSecurityDescriptorToStringSecurityDescriptorA(descriptor.data(), SDDL_REVISION_1, part, &text, nullptr)) {
    throw std::runtime_error("cannot read the rights of " + path.string());
  }
  return std::unique_ptr<char, decltype(&LocalFree)>(text, LocalFree).get();
}

// The owner gets all rights, and others get those of `entries`.
void Grant(const std::filesystem::path& path, const std::string& entries) {
  const std::string text = "D:P(A;;FA;;;" + RightsOf(path, OWNER_SECURITY_INFORMATION).substr(2) + ")" + entries;
  void* descriptor = nullptr;
  ASSERT_TRUE(
      ConvertStringSecurityDescriptorToSecurityDescriptorA(text.c_str(), SDDL_REVISION_1, &descriptor, nullptr));
  EXPECT_TRUE(SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, descriptor));
  LocalFree(descriptor);
}

TEST_F(WindowsFiles, KeepTheirRightsWhenReplaced) {
  for (const std::string entries : {"", "(A;;FR;;;WD)"}) {
    const std::string path = Write("file", "older").string();
    Grant(path, entries);
    const std::string before = RightsOf(path);
    ASSERT_EQ(before.find(";WD)") == std::string::npos, entries.empty());
    Check(WriteFile(path, "newer"));
    EXPECT_EQ(RightsOf(path), before);
  }
}

TEST_F(WindowsFiles, ThatAreNewTakeTheRightsOfTheirSibling) {
  Grant(Write("model", "private"), "");
  AtomicFile data(PathOf("data"), PathOf("model"));
  Check(data.Commit());
  EXPECT_EQ(RightsOf(folder / "data"), RightsOf(folder / "model"));
}

TEST_F(WindowsFiles, OfACacheArePrivate) {
  Grant(folder, "(A;OICI;FA;;;WD)");
  Check(WriteCacheFile(PathOf("cache/entry"), "weights"));
  EXPECT_THAT(RightsOf(folder / "cache"), Not(HasSubstr(";WD)")));
  EXPECT_THAT(RightsOf(folder / "cache" / "entry"), Not(HasSubstr(";WD)")));
}

TEST_F(WindowsFiles, ThatOthersCouldHaveWrittenAreNotMapped) {
  const std::string path = Write("entry", "weights").string();
  Grant(path, "(A;;FR;;;WD)");
  EXPECT_EQ(MappedFile::Open(path).status(), OkStatus());
  Grant(path, "(A;;FA;;;WD)");
  EXPECT_EQ(MappedFile::Open(path).status().code(), absl::StatusCode::kPermissionDenied);
}

TEST_F(WindowsFiles, OfExternalDataStayInTheModelsFolder) {
  std::filesystem::create_directories(folder / "model" / "sub");
  const std::string secret = Write("secret", "secret").string();
  Write("model/sub/data", "data");
  InputFiles files;
  const ExternalData external(files, PathOf("model"), nullptr);
  for (const char* location : {R"(sub\data)", "sub/data", R"(SUB\..\sub\DATA)"})
    EXPECT_EQ(external.Open(location).status(), OkStatus()) << location;

  const std::string drive = secret.substr(0, 2), rooted = secret.substr(2);
  for (const std::string& location :
       std::vector<std::string>{R"(..\secret)", R"(sub\..\..\secret)", secret, rooted, drive + "secret", "./" + secret,
                                "sub/../" + secret, R"(\\?\)" + secret, R"(\\.\)" + secret}) {
    EXPECT_THAT(external.Open(location).status().message(), HasSubstr("must be a path inside")) << location;
  }
  EXPECT_FALSE(external.Open("NUL").ok());
}

// These only spell paths, and open none.
TEST(WindowsPaths, OfSharesAreOutsideEveryFolder) {
  EXPECT_EQ(PathInsideFolder(R"(\\server\share\data)"), "");
  EXPECT_EQ(PathInsideFolder("//server/share/data"), "");
}

TEST(WindowsPaths, HaveALongForm) {
  EXPECT_EQ(os::LongPath("C:/a/../b"), LR"(\\?\C:\b)");
  EXPECT_EQ(os::LongPath(R"(\\?\C:\a/b)"), LR"(\\?\C:\a\b)");
  EXPECT_EQ(os::LongPath(R"(\\server\share\a/b)"), LR"(\\?\UNC\server\share\a\b)");
}

}  // namespace
}  // namespace frit::test
