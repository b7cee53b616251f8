#include "src/provider/module.h"

#include <gmock/gmock.h>

#include <cstdio>
#include <fstream>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "src/base/system/system.h"

namespace frit {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string Failure(std::string_view name) { return std::string(LoadProviderModule(name).status().message()); }

// Loads a copy of the mock module in which one name is replaced by another of its length.
std::string FailureOfAlteredModule(std::string_view name, std::string_view from, std::string_view to) {
  std::ostringstream original;
  original << std::ifstream(os::LibraryFolder() + "/libfrit_mock.so", std::ios::binary).rdbuf();
  const std::string path = StrCat(os::LibraryFolder(), "/libfrit_", name, ".so");
  std::ofstream(path, std::ios::binary) << absl::StrReplaceAll(original.str(), {{from, to}});
  std::string failure = Failure(name);
  std::remove(path.c_str());
  return failure;
}

TEST(ProviderModule, LoadsFromBesideTheLibrary) {
  const auto provider = LoadProviderModule("mock");
  ASSERT_TRUE(provider.ok()) << provider.status();
  EXPECT_EQ((*provider)->name(), "mock");
}

TEST(ProviderModule, NamesAModuleThatWasNotBuilt) {
  EXPECT_THAT(Failure("quantum"), AllOf(HasSubstr("not built"), HasSubstr("libfrit_quantum.so")));
}

TEST(ProviderModule, TakesANameAndNotAPath) {
  EXPECT_THAT(Failure("../mock"), HasSubstr("not a provider's name"));
  EXPECT_THAT(Failure(""), HasSubstr("not a provider's name"));
}

TEST(ProviderModule, RefusesAnotherRelease) {
  EXPECT_THAT(FailureOfAlteredModule("stale", "FRIT_PRIVATE_0", "FRIT_PRIVATE_9"), HasSubstr("another release"));
}

TEST(ProviderModule, NamesALibraryThatIsMissing) {
  EXPECT_THAT(FailureOfAlteredModule("needy", "libfrit.so", "libgone.so"),
              AllOf(HasSubstr("a library that it needs is missing"), HasSubstr("libgone.so")));
}

}  // namespace
}  // namespace frit
