#include "test/providers/cuda/harness/emulator.h"

#include <gmock/gmock.h>

#include "providers/cuda/kernels/threads.h"
#include "test/providers/cuda/harness/emulated_device.h"
#include "test/support/models.h"

// The harness is only worth its findings if it finds these.
namespace frit::cuda {
namespace {

using testing::HasSubstr;

std::string Failure(const test::HostEntry& entry, const void* args = nullptr) {
  const KernelCode kernel{.entry = &entry, .threads = 64, .shared_bytes = 256};
  return std::string(test::Emulate(kernel, 2, args).message());
}

TEST(Emulator, ReportsThreadsThatMissABarrier) {
  EXPECT_THAT(Failure([](const void*) { WarpIndex() == 0 ? SyncBlock() : void(); }), HasSubstr("only 32 threads"));
  EXPECT_THAT(Failure([](const void*) { Lane() < 5 ? SyncWarp() : void(); }), HasSubstr("only 5 lanes"));
}

TEST(Emulator, ReportsBadAddresses) {
  EXPECT_THAT(Failure([](const void*) { LoadVector(static_cast<char*>(SharedMemory()) + 8); }),
              HasSubstr("misaligned"));
  EXPECT_THAT(Failure([](const void*) { static_cast<float*>(SharedMemory())[ThreadIndex() + 1] = 0; }),
              HasSubstr("beyond shared memory"));
}

TEST(Emulator, RunsTheRealGridInAShuffledOrderThatRepeats) {
  std::vector<int64_t> order;
  const test::HostEntry entry = [&](const void*) {
    if (ThreadIndex() == 0) order.push_back(BlockIndex());
  };
  test::EmulatedDevice device;
  const auto launch = [&] {
    const std::unique_ptr<Queue> queue = test::Check(device.CreateQueue());
    test::Check(queue->Launch({.entry = &entry, .threads = kWarpSize, .items_per_block = 4}, 25, ""));
    test::Check(queue->Wait());
    return std::exchange(order, {});
  };
  const std::vector<int64_t> first = launch();
  EXPECT_THAT(first, testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6));
  EXPECT_FALSE(std::ranges::is_sorted(first));
  EXPECT_EQ(launch(), first);
  device.largest_grid = 2;
  EXPECT_THAT(launch(), testing::ElementsAre(1, 0));
}

TEST(Emulator, ExposesReadsThatComeTooEarly) {
  static int early = 0;
  const Vector ones = {{1, 1, 1, 1}};
  const auto kernel = [](const void* source) {
    auto* shared = static_cast<Vector*>(SharedMemory());
    if (ThreadIndex() == 0) CopyAsync(shared, source, true);
    SyncBlock();
    early += shared->words[0] != 1;
    SyncBlock();
    WaitForCopies();
    SyncBlock();
    EXPECT_EQ(shared->words[0], 1);
  };
  early = 0;
  EXPECT_EQ(Failure(kernel, &ones), "");
  EXPECT_EQ(early, 2 * 64);
}

}  // namespace
}  // namespace frit::cuda
