// Fails each allocation in turn, while a model is loaded and run through the C interface.
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <new>

#include "test/api/support.h"

namespace {

std::atomic<int64_t> live = 0;
std::atomic<int64_t> until_failure = -1;

}  // namespace

void* operator new(size_t bytes) {
  void* memory = until_failure-- == 0 ? nullptr : std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  ++live;
  return memory;
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void* operator new[](size_t bytes) { return operator new(bytes); }
void operator delete(void* memory) noexcept {
  live -= memory != nullptr ? 1 : 0;
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
void operator delete[](void* memory) noexcept { operator delete(memory); }
void operator delete[](void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }

namespace frit::test {
namespace {

constexpr const char* kModels[] = {
    R"(g (float[B, 4] x) => (y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] b = {1, 2}> {
       p = MatMul(x, w) q = Add(p, b) t = Transpose(q) s = MatMul(q, t) a = Softmax(s) o = MatMul(a, q)
       n = LayerNormalization(o, b) y = Tanh(n) })",
    R"(g (float[B, 4] x) => (y) <int64 n = {2}> {
       z = Loop(n, "", x) <body = b (int64 i, bool on, float[B, 4] v) => (bool on, float[B, 4] u) { u = Relu(v) }>
       k = NonZero(z) c = Cast<to = 8>(k) s = SequenceConstruct(k, k) d = ConcatFromSequence<axis = 0>(s) y = Cast<to = 1>(d) })",
    R"(g (float[B, 4] x) => (y) <float[1, 1, 2] w = {1, 2}, int64[1] one = {1}> {
       u = Unsqueeze(x, one) c = Conv(u, w) r = Relu(c) y = MaxPool<kernel_shape = [2]>(r) })"};

// Calls `work` with its nth allocation failing, for every n, and `check` after each. Failures must be the right ones.
template <class Work, class Check>
void FailEachAllocation(const Work& work, const Check& check) {
  for (int64_t allowed = 0; !testing::Test::HasFailure(); ++allowed) {
    bool was_reached = false;
    const auto growth_of = [&](int attempts) {
      const int64_t before = live;
      for (int attempt = 0; attempt < attempts; ++attempt) {
        until_failure = allowed;
        frit_status* status = work();
        was_reached = until_failure.exchange(-1) < 0;
        const frit_code code = frit_status_code(status);
        EXPECT_TRUE(code == FRIT_OK || (was_reached && code == FRIT_OUT_OF_MEMORY)) << frit_status_message(status);
        frit_status_free(status);
        check();
      }
      return live - before;
    };
    // The table of shared weights drops its dead entries only now and then; a leak grows with every attempt.
    if (growth_of(1) > 0) {
      EXPECT_LT(growth_of(40), 20) << "allocation " << allowed;
    }
    if (was_reached) continue;
    EXPECT_GT(allowed, 5);
    return;
  }
}

TEST(FailedAllocations, LeakNothingAndLeaveTheSessionWorking) {
  const float x[] = {1, -2, 3, 0, 5, 6, -7, 8};
  const Inputs inputs = {{"x", Value::Borrow(x, {2, 4})}};
  for (const char* text : kModels) {
    for (const char* provider : {"cpu", "mock"}) {
      SCOPED_TRACE(std::string(provider) + text);
      const std::string model = Serialize(text);
      Options options;
      options.AddProvider(provider).SetThreads(3);  // One worker runs already when the next fails to start.
      const Session session = Session::FromBytes(model, options);
      const std::vector<float> expected = Elements(session.Run(inputs)[0]);
      const auto run = [&](const frit_session* on) {
        const char* name = "x";
        const frit_value* input = inputs.begin()->second.handle();
        frit_value* output = nullptr;
        frit_status* status = frit_session_run(on, &name, &input, 1, &output, 1);
        EXPECT_TRUE(status != nullptr ||
                    std::equal(expected.begin(), expected.end(), static_cast<const float*>(frit_value_data(output))));
        frit_value_free(output);
        return status;
      };
      frit_session* loaded = nullptr;
      FailEachAllocation(
          [&] { return frit_session_load_bytes(model.data(), model.size(), nullptr, options.handle(), &loaded); },
          [&] {
            EXPECT_TRUE(loaded == nullptr || run(loaded) == nullptr);
            frit_session_free(std::exchange(loaded, nullptr));
          });
      session.Trim();
      FailEachAllocation([&] { return run(session.handle()); },
                         [&] {
                           EXPECT_EQ(run(session.handle()), nullptr);
                           session.Trim();
                         });
    }
  }
}

// The cache has just room for the request, so a block that is lost fails the next one.
TEST(FailedAllocations, LeaveAGeneratorItsWholeCache) {
  const std::string path = testing::TempDir() + "failing_allocations";
  std::filesystem::create_directory(path);
  // Not as a call's settings: the JSON library allocates in its destructor, and so ends the process if that fails.
  std::ofstream(path + "/generation_config.json") << R"({"max_new_tokens": 3, "num_beams": 2})";
  std::ofstream(path + "/model.onnx", std::ios::binary) << Serialize(R"(
    g (int64[b, s] input_ids, float[b, 1, p, 2] past_k, float[b, 1, p, 2] past_v) => (logits, present_k, present_v)
      <float[2, 2] words = {1, -2, 0.5, 3}> {
      x = Gather(words, input_ids)
      logits, present_k, present_v = Attention <q_num_heads = 1, kv_num_heads = 1, is_causal = 1> (x, x, x, , past_k, past_v)
    })");
  const Generator generator(path, Options().SetThreads(1).SetKvCacheLimit(size_t{4} * 32 * 4 * sizeof(float)));
  std::filesystem::remove_all(path);
  std::vector<int64_t> tokens(40, 1);
  const Inputs inputs = {{"input_ids", Value::Borrow(tokens.data(), {1, 40})}};
  const auto expected = generator.Run(inputs).sequences;
  const std::vector<int64_t> filling(size_t{4} * 32, 0);
  FailEachAllocation(
      [&] {
        const char* name = "input_ids";
        const frit_value* input = inputs.begin()->second.handle();
        frit_value* output = nullptr;
        frit_status* status =
            frit_generator_run(generator.handle(), &name, &input, 1, nullptr, nullptr, nullptr, &output, nullptr);
        frit_value_free(output);
        return status;
      },
      [&] {
        EXPECT_EQ(generator.Run(inputs).sequences, expected);
        generator.Run({{"input_ids", Value::Borrow(filling.data(), {1, std::ssize(filling)})}},
                      R"({"max_new_tokens": 1})");
      });
}

}  // namespace
}  // namespace frit::test
