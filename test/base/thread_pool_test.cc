#include "src/base/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <vector>

#include "src/base/processors.h"

namespace frit {
namespace {

// Whether every task ran once, and no worker number was in use twice at a time.
bool RunsEachTaskOnce(ThreadPool& pool, int tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> in_use(pool.threads());
  std::atomic<bool> clashed = false;
  pool.ForEach(tasks, [&](int64_t task, int worker) {
    if (in_use.at(worker).exchange(true)) clashed = true;
    ++runs[task];
    in_use[worker] = false;
  });
  return !clashed && runs == std::vector<int>(tasks, 1);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 2000; ++round) ASSERT_TRUE(RunsEachTaskOnce(pool, round % 67));
  }
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> arrived = 0;
  // Ends only if three threads are inside at once.
  pool.ForEach(3, [&](int64_t, int) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST(ThreadPool, ServesNestedAndConcurrentLoops) {
  ThreadPool pool(3);
  const auto nest = [&] {
    for (int round = 0; round < 200; ++round) {
      pool.ForEach(4, [&](int64_t, int) { EXPECT_TRUE(RunsEachTaskOnce(pool, 9)); });
    }
  };
  const std::jthread other(nest);
  nest();
}

TEST(ThreadPool, CoversRangesAndKeepsSmallWorkWhole) {
  ThreadPool pool(3);
  std::vector<int> visits(1001);
  pool.ForRanges(1001, int64_t{1} << 60, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_EQ(visits, std::vector<int>(1001, 1));
  pool.ForRanges(100, 1, [](int64_t begin, int64_t end, int) { EXPECT_EQ(end - begin, 100); });
}

TEST(ThreadPool, PassesAnExceptionToTheCaller) {
  ThreadPool pool(2);
  EXPECT_THROW(pool.ForEach(8, [](int64_t, int) { throw std::bad_alloc(); }), std::bad_alloc);
  EXPECT_TRUE(RunsEachTaskOnce(pool, 8));
}

TEST(ThreadPool, WorksInTheChildOfAFork) {
  auto pool = std::make_unique<ThreadPool>(3);
  const pid_t child = fork();
  if (child == 0) {
    const bool worked = RunsEachTaskOnce(*pool, 20);
    pool.reset();
    _exit(worked ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(AvailableProcessors, FollowsTheAffinityMask) {
  const std::jthread pinned([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(AvailableProcessors(), 1);
  });
}

}  // namespace
}  // namespace frit
