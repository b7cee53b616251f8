#include "test/providers/cuda/stub/core.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "src/provider/module.h"

namespace frit::test::stub {
namespace {

struct State {
  std::recursive_mutex mutex;
  Machine machine;
  std::map<std::string_view, int> calls;
  std::vector<std::string> reports;
  std::map<std::string, int> live;
};

State& state() {
  static State& state = *new State;
  return state;
}

}  // namespace

Call::Call(std::string_view function, Time time) : turn_(state().mutex), function_(function) {
  if (time == kNow) ++state().calls[function];
}

void Call::Report(std::string_view problem) const { state().reports.push_back(StrCat(function_, ": ", problem)); }

void CountLive(std::string_view kind, int change) {
  const std::string key(kind);
  if ((state().live[key] += change) == 0) state().live.erase(key);
}

Machine& machine() { return state().machine; }

int Calls(std::string_view function) {
  const std::scoped_lock turn(state().mutex);
  const auto found = state().calls.find(function);
  return found != state().calls.end() ? found->second : 0;
}

std::vector<std::string> TakeReports() {
  const std::scoped_lock turn(state().mutex);
  return std::exchange(state().reports, {});
}

std::map<std::string, int> LiveObjects() {
  const std::scoped_lock turn(state().mutex);
  return state().live;
}

void ExpectNoReportsOrLeaks() {
  EXPECT_THAT(TakeReports(), testing::IsEmpty());
  EXPECT_THAT(LiveObjects(), testing::IsEmpty());
}

void Reset() {
  const std::scoped_lock turn(state().mutex);
  state().machine = {};
  state().calls.clear();
  state().reports.clear();
  ForgetContexts();
}

StatusOr<std::shared_ptr<const Provider>> OpenProvider(int ordinal) {
  // No folder can be made there, so the stub's kernels stay out of the user's cache.
  setenv("XDG_CACHE_HOME", "/dev/null", /*overwrite=*/1);
  StatusOr<std::shared_ptr<const Provider>> provider;
  frit_create_provider(ordinal, &provider);
  return provider;
}

}  // namespace frit::test::stub
