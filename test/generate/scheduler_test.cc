#include "src/generate/scheduler.h"

#include <gmock/gmock.h>

#include <deque>
#include <numeric>
#include <random>

#include "src/ops/transformer/paged_attention.h"

namespace frit::test {
namespace {

using namespace generate;
using testing::ElementsAre;
using testing::HasSubstr;

Tokens Counting(int64_t first, int64_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

// A scheduler, and a cache whose slots hold a digest of all the tokens up to theirs.
class Simulation {
 public:
  explicit Simulation(int64_t blocks, int64_t blocks_for_idle = INT32_MAX, bool keeps_prefixes = true)
      : scheduler({{blocks, blocks_for_idle, keeps_prefixes}, [this](int64_t count) {
                     slots_.resize(count * kBlockTokens);
                     return true;
                   }}) {}

  Request& Add(const std::vector<Tokens>& prompts) {
    Request& request = requests_.emplace_back();
    for (const Tokens& prompt : prompts) request.rows.push_back({prompt});
    request.waiting = true;
    scheduler.Add(request);
    return request;
  }

  void Continue(Request& request, const Continuation& next) {
    scheduler.Continue(request, next);
    request.waiting = true;
  }

  // Returns the size of each chunk.
  Shape Step() { return Run(scheduler.NextForAll()); }

  Shape Run(const Chunks& step) {
    Shape counts;
    for (const Chunk& chunk : step) {
      Write(chunk);
      counts.push_back(chunk.count);
    }
    for (const Chunk& chunk : step) Read(chunk);
    if (!step.empty()) scheduler.Complete(step, OkStatus());
    return counts;
  }

  // Returns the tokens that had to be computed.
  int64_t Serve(const Tokens& prompt) {
    Request& request = Add({prompt});
    while (request.waiting) Step();
    scheduler.Remove(request);
    return request.computed;
  }

  int64_t blocks() const { return std::ssize(slots_) / kBlockTokens; }

  Scheduler scheduler;

 private:
  static uint64_t Digest(uint64_t before, int64_t token) { return before * 1000003 + token + 1; }

  uint64_t& Slot(const Sequence& sequence, int64_t position) {
    return slots_.at(sequence.blocks.at(position / kBlockTokens) * kBlockTokens + position % kBlockTokens);
  }

  void Write(const Chunk& chunk) {
    const Sequence& sequence = chunk.sequence();
    const int64_t tail = sequence.computed % kBlockTokens;
    for (int64_t slot = 0; sequence.tail_source && slot < tail; ++slot) {
      Slot(sequence, sequence.computed - tail + slot) = slots_.at(*sequence.tail_source * kBlockTokens + slot);
    }
    for (int64_t at = sequence.computed; at < sequence.computed + chunk.count; ++at) {
      Slot(sequence, at) = Digest(at > 0 ? Slot(sequence, at - 1) : 0, sequence.tokens[at]);
    }
  }

  void Read(const Chunk& chunk) {
    const Sequence& sequence = chunk.sequence();
    uint64_t digest = 0;
    for (int64_t at = 0; at < sequence.computed + chunk.count; ++at) {
      ASSERT_EQ(Slot(sequence, at), digest = Digest(digest, sequence.tokens[at])) << "at " << at;
    }
  }

  std::vector<uint64_t> slots_;
  std::deque<Request> requests_;
};

TEST(Scheduler, CutsLongPromptsAndMixesThemWithDecoding) {
  Simulation run(1000);
  Request& first = run.Add({Counting(0, 600)});
  run.Add({Counting(1000, 700)});
  EXPECT_THAT(run.Step(), ElementsAre(512));
  EXPECT_THAT(run.Step(), ElementsAre(88, 424));
  EXPECT_FALSE(first.waiting);
  run.Continue(first, {{0}, {7}});
  EXPECT_THAT(run.Step(), ElementsAre(1, 128));
}

TEST(Scheduler, AShortPromptPassesLongOnes) {
  Simulation run(1000);
  for (const int64_t length : {2000, 300, 100, 50, 20}) run.Add({Counting(length * 10000, length)});
  EXPECT_THAT(run.Step(), ElementsAre(512, 100, 20));
  EXPECT_THAT(run.Step(), ElementsAre(512, 50));
}

TEST(Scheduler, ReusesAPrefixToTheToken) {
  Simulation run(1000);
  EXPECT_EQ(run.Serve(Counting(0, 70)), 70);
  EXPECT_EQ(run.Serve(Counting(0, 100)), 30);
  EXPECT_EQ(run.Serve(Counting(0, 100)), 1);
  Tokens edited = Counting(0, 100);
  edited[40] = 0;
  EXPECT_EQ(run.Serve(edited), 60);
  // The same tokens after another start are other keys.
  EXPECT_EQ(run.Serve(Counting(32, 40)), 40);
}

TEST(Scheduler, EvictsTheLongestIdlePrefixFromItsEnd) {
  Simulation run(1000, 6);
  run.Serve(Counting(0, 96));
  run.Serve(Counting(100, 64));
  run.Serve(Counting(200, 64));
  EXPECT_EQ(run.blocks(), 6);
  EXPECT_EQ(run.Serve(Counting(0, 96)), 32);
  // Sequences in use do make the cache grow.
  run.Serve(Counting(1000, 320));
  EXPECT_EQ(run.blocks(), 10);
}

TEST(Scheduler, BeamsShareTheirPastAndEndedRowsCostNothing) {
  Simulation run(1000);
  Request& request = run.Add({Counting(0, 70), Counting(100, 5)});
  run.Step();
  run.Continue(request, {{0, 0, 0}, {1, 2, 3}});
  EXPECT_THAT(run.Step(), ElementsAre(1, 1, 1));
  EXPECT_EQ(run.blocks(), 2 + 3);
}

TEST(Scheduler, AFullCacheMakesRequestsWaitAndRefusesOneThatCannotFit) {
  Simulation run(4);
  Request& first = run.Add({Counting(0, 90)});
  Request& second = run.Add({Counting(100, 90)});
  Request& huge = run.Add({Counting(200, 70), Counting(300, 70)});
  EXPECT_THAT(run.Step(), ElementsAre(90));
  EXPECT_THAT(run.Step(), ElementsAre());
  run.scheduler.Remove(first);
  EXPECT_THAT(run.Step(), ElementsAre(90));
  run.scheduler.Remove(second);
  while (huge.waiting) run.Step();
  EXPECT_THAT(huge.status.message(), HasSubstr("holds at most 128 tokens"));
}

TEST(Scheduler, ARequestMayFillTheCacheEvenIfItReusesPartOfABlock) {
  Simulation run(2);
  run.Serve(Counting(0, 40));
  EXPECT_EQ(run.Serve(Counting(0, 64)), 32);
}

TEST(Scheduler, AFailedStepIsRetriedForEachRequestAlone) {
  Simulation run(100);
  const Request& faulty = run.Add({Counting(0, 5)});
  const Request& sound = run.Add({Counting(10, 6)});
  run.scheduler.Complete(run.scheduler.NextForAll(), Invalid("shared"));
  const Chunks alone = run.scheduler.NextForAll();
  ASSERT_EQ(alone.size(), 1);
  run.scheduler.Complete(alone, Invalid("own"));
  EXPECT_THAT(run.Step(), ElementsAre(6));
  EXPECT_EQ(faulty.status.message(), "own");
  EXPECT_TRUE(sound.status.ok() && !sound.waiting);
}

TEST(Scheduler, RequestsThatRunApartWaitForRoomForTheirWorstCase) {
  Simulation run(10, 0, /*keeps_prefixes=*/false);
  Request& first = run.Add({Counting(0, 40)});
  Request& second = run.Add({Counting(0, 40)});
  first.worst_case = 6;
  second.worst_case = 50;
  EXPECT_THAT(run.Run(run.scheduler.NextApart(second)), ElementsAre());
  EXPECT_THAT(run.Run(run.scheduler.NextApart(first)), ElementsAre(40));
  run.scheduler.Remove(first);
  EXPECT_THAT(run.Run(run.scheduler.NextApart(second)), ElementsAre(40));
}

// Prompts of few kinds of token share starts of every length. The cache holds the largest request, but not two such.
TEST(Scheduler, EverySequenceReadsItsOwnPastUnderPressure) {
  Simulation run(20);
  std::mt19937 random(1);
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  std::map<Request*, int64_t> tokens_left;
  int64_t started = 0, ended = 0;
  for (int step = 0; ended < 300; ++step) {
    ASSERT_LT(step, 100000);
    if (started < 300 && tokens_left.size() < 8) {
      Tokens prompt = Counting(0, 1 + below(150));
      prompt[below(std::ssize(prompt))] = below(2);
      tokens_left[&run.Add({prompt})] = below(70);
      ++started;
    }
    run.Step();
    std::erase_if(tokens_left, [&](auto& entry) {
      Request& request = *entry.first;
      if (request.waiting || below(4) == 0) return false;
      EXPECT_TRUE(request.status.ok()) << request.status;
      if (tokens_left[&request]-- == 0) {
        run.scheduler.Remove(request);
        return ++ended > 0;
      }
      Continuation next;
      for (int64_t row = below(3); row >= 0; --row) {
        next.sources.push_back(below(std::ssize(request.rows)));
        next.tokens.push_back(below(2));
      }
      run.Continue(request, next);
      return false;
    });
  }
  EXPECT_EQ(run.Serve(Counting(1000, 20 * kBlockTokens)), 20 * kBlockTokens);
}

}  // namespace
}  // namespace frit::test
