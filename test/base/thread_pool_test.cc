#include "src/base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <latch>
#include <set>
#include <thread>
#include <vector>

#include "src/base/denormals.h"
#include "src/base/loop_timer.h"
#include "src/base/processors.h"
#include "src/base/system/system.h"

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

// Returns only if this many threads are inside one loop at once.
std::set<std::thread::id> ThreadsThatMeet(ThreadPool& pool, int count) {
  std::vector<std::thread::id> ids(count);
  std::latch meeting(count);
  pool.ForEach(count, [&](int64_t task, int) {
    ids[task] = std::this_thread::get_id();
    meeting.arrive_and_wait();
  });
  return {ids.begin(), ids.end()};
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5, 70}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 2000; ++round) ASSERT_TRUE(RunsEachTaskOnce(pool, round % 97));
  }
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool pool(24);  // Enough that workers wake each other.
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(ThreadsThatMeet(pool, 24).size(), 24);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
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

TEST(ThreadPool, PoolsShareTheirWorkers) {
  ThreadPool first(3);
  ThreadPool second(3);
  EXPECT_EQ(ThreadsThatMeet(first, 3), ThreadsThatMeet(second, 3));
}

TEST(ThreadPool, ConcurrentLoopsBothGetWorkers) {
  ThreadPool pool(6);
  std::latch all_inside(4);
  const auto run = [&] { pool.ForEach(2, [&](int64_t, int) { all_inside.arrive_and_wait(); }); };
  const std::jthread other(run);
  run();
  EXPECT_TRUE(all_inside.try_wait());
}

TEST(ThreadPool, ALoopTakesOnWorkersThatAnotherReturns) {
  ThreadPool pool(2);
  std::latch both_inside(3);
  std::latch release(1);
  std::jthread other([&] {
    pool.ForEach(2, [&](int64_t, int) {
      both_inside.count_down();
      release.wait();
    });
  });
  both_inside.arrive_and_wait();
  std::latch meeting(2);
  pool.ForEach(3, [&](int64_t task, int worker) {
    if (task > 0) return meeting.arrive_and_wait();
    EXPECT_EQ(worker, 0);
    release.count_down();
    other.join();
  });
}

TEST(ThreadPool, WorkersTreatDenormalsAsTheCallerDoes) {
  ThreadPool pool(2);
  for (const bool flush : {true, false}) {
    const FlushDenormals scope(flush);
    std::latch meeting(2);
    pool.ForEach(2, [&](int64_t, int) {
      meeting.arrive_and_wait();
      const volatile float least_normal = std::numeric_limits<float>::min();
      EXPECT_EQ(std::bit_cast<uint32_t>(least_normal / 2) == 0, flush);
    });
  }
}

TEST(ThreadPool, ATimerSeesEachLoopButNotNestedOnes) {
  ThreadPool pool(64);
  LoopTimer timer;
  pool.ForEach(100, [&](int64_t, int) { EXPECT_TRUE(RunsEachTaskOnce(pool, 3)); });
  ASSERT_EQ(timer.loops.size(), 1);
  EXPECT_EQ(timer.loops[0].size(), 100);
}

TEST(ThreadPool, StartsAfreshInTheChildOfAFork) {
  auto pool = std::make_unique<ThreadPool>(3);
  ASSERT_EQ(ThreadsThatMeet(*pool, 3).size(), 3);
  const pid_t child = fork();
  if (child == 0) {
    const bool worked = RunsEachTaskOnce(*pool, 20) && ThreadsThatMeet(*pool, 3).size() == 3;
    pool.reset();
    _exit(worked ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, WorkersKeepTheMaskOfThePoolsMaker) {
  const os::ProcessorSet all = os::AllowedProcessors();
  ThreadPool pool(2);
  const std::jthread pinned([&] {
    os::ConfineThisThread({all[0]});
    EXPECT_EQ(DefaultThreads(), 1);
    std::latch meeting(2);
    pool.ForEach(2, [&](int64_t, int worker) {
      meeting.arrive_and_wait();
      EXPECT_EQ(os::AllowedProcessors(), worker == 0 ? os::ProcessorSet{all[0]} : all);
    });
  });
}

}  // namespace
}  // namespace frit
