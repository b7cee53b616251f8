// What Frit promises of files on every system.

#include <gmock/gmock.h>

#include <chrono>

#include "src/base/atomic_file.h"
#include "src/base/input_file.h"
#include "src/base/mapped_file.h"
#include "src/base/paths.h"
#include "test/support/models.h"
#include "test/support/scratch.h"

namespace frit::test {
namespace {

using namespace testing;

class Files : public InScratch {
 protected:
  std::shared_ptr<const InputFile> Open(const std::filesystem::path& file) {
    return Check(inputs_.Open(file.string(), [](const auto&) { return OkStatus(); }));
  }

  static std::string Contents(const InputFile& file) {
    std::string bytes(file.size(), '?');
    file.Read(0, bytes.size(), bytes.data());
    return bytes;
  }

  const std::string path = PathOf("file");
  InputFiles inputs_;
};

TEST_F(Files, AppearWholeOrNotAtAll) {
  Write("file", "older");
  {
    AtomicFile abandoned(path);
    Check(abandoned.Append("half"));
  }
  EXPECT_THAT(os::ListFolder(folder), ElementsAre(path));
  {
    AtomicFile file(path);
    Check(file.Append("one\r\n"));
    Check(file.Append("two\n\x1A"));
    EXPECT_EQ(Check(ReadWholeFile(path)), "older");
    Check(file.Commit());
    EXPECT_EQ(Check(ReadWholeFile(path)), "one\r\ntwo\n\x1A");
  }
  EXPECT_THAT(os::ListFolder(folder), ElementsAre(path));
}

TEST_F(Files, DoNotReplaceAFolder) {
  EXPECT_THAT(WriteFile(folder.string(), "bytes").message(), HasSubstr("not a regular file"));
  EXPECT_EQ(WriteFile(PathOf("absent/file"), "bytes").code(), absl::StatusCode::kNotFound);
}

TEST_F(Files, ThatAreOpenCanBeReplaced) {
  auto older = Open(Write("file", "older"));
  Check(WriteFile(path, "and newer"));
  EXPECT_EQ(Check(ReadWholeFile(path)), "and newer");
  EXPECT_EQ(Contents(*older), "older");
  EXPECT_EQ(older->CheckUnchanged(), OkStatus());
  older = nullptr;
  inputs_ = {};
  EXPECT_THAT(os::ListFolder(folder), ElementsAre(path));
}

TEST_F(Files, ThatAreOpenGiveUpTheirNameWhenRemoved) {
  const auto older = Open(Write("file", "older"));
  os::Remove(path);
  EXPECT_FALSE(os::Describe(path));
  EXPECT_EQ(Check(ReadWholeFile(Write("file", "newer").string())), "newer");
  EXPECT_EQ(Contents(*older), "older");
}

TEST_F(Files, ThatAreOverwrittenInUseGiveAnError) {
  for (const std::string newer : {"newer", "cut"}) {
    const std::filesystem::path name = Write(newer, "older");
    // The clock of a file system may not tick between two writes.
    std::filesystem::last_write_time(name, std::filesystem::last_write_time(name) - std::chrono::hours(1));
    const auto file = Open(name);
    EXPECT_EQ(file->CheckUnchanged(), OkStatus());
    Write(newer, newer);
    EXPECT_THAT(file->CheckUnchanged().message(), HasSubstr("was overwritten while it was in use"));
  }
}

TEST_F(Files, OfACacheCanBeReplacedWhileTheyAreMapped) {
  const std::string entry = PathOf("above/cache/entry");
  {
    Check(WriteCacheFile(entry, "older"));
    const MappedFile older = Check(MappedFile::Open(entry));
    Check(WriteCacheFile(entry, "and newer"));
    const MappedFile newer = Check(MappedFile::Open(entry));
    EXPECT_TRUE(older.Populate());
    EXPECT_EQ(older.bytes(), "older");
    EXPECT_EQ(newer.bytes(), "and newer");
    EXPECT_NE(older.inode, newer.inode);
  }
  EXPECT_THAT(os::ListFolder(folder / "above/cache"), SizeIs(1));
}

TEST_F(Files, MayHavePathsOfOver260Characters) {
  const std::string part(120, 'x'), deep = PathOf(StrCat(part, "/", part, "/", part));
  Check(WriteCacheFile(deep + "/entry", "cached"));
  Check(WriteFile(deep + "/file", "saved"));
  EXPECT_EQ(Check(MappedFile::Open(deep + "/entry")).bytes(), "cached");
  EXPECT_EQ(Contents(*Open(deep + "/file")), "saved");
  EXPECT_EQ(Check(ReadWholeFile(StrCat(deep, "/../", part, "/file"))), "saved");
  EXPECT_THAT(os::ListFolder(deep), SizeIs(2));
}

}  // namespace
}  // namespace frit::test
