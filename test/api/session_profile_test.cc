#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "test/api/support.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;

class ApiSessionProfile : public testing::Test {
 protected:
  ApiSessionProfile() { fs::create_directories(folder_); }
  ~ApiSessionProfile() override { fs::remove_all(folder_); }

  Session Open() const {
    return Session::FromBytes(Serialize("g (float[1] x) => (y) { y = Softmax(x) }"),
                              Options().SetProfiling(folder_ / "p"));
  }
  static void RunOnce(const Session& session) {
    const float x = 1;
    session.Run({{"x", Value::Borrow(&x, {1})}});
  }
  // An operator for each node, and the name of any other event.
  static std::vector<std::string> Events(const fs::path& path) {
    std::vector<std::string> names;
    for (const auto& event : nlohmann::json::parse(std::ifstream(path)))
      names.push_back(event["cat"] == "Node" ? event["args"]["op_name"] : event["name"]);
    return names;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("frit_profile_" + std::to_string(getpid()));
};

TEST_F(ApiSessionProfile, HoldsEveryRunUntilItEnds) {
  const Session session = Open();
  EXPECT_GT(session.profiling_start(), 0);
  RunOnce(session);
  RunOnce(session);
  const std::string path = session.EndProfiling();
  RunOnce(session);
  EXPECT_EQ(session.EndProfiling(), "");
  EXPECT_THAT(Events(path),
              testing::ElementsAre("session_initialization", "Softmax", "model_run", "Softmax", "model_run"));
}

TEST_F(ApiSessionProfile, IsWrittenWhenTheSessionGoes) {
  RunOnce(Open());
  RunOnce(Open());
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 2);
  EXPECT_EQ(Events(*fs::directory_iterator(folder_)).size(), 3);
}

}  // namespace
}  // namespace frit::test
