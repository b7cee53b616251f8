// Cuts sequences into tasks. Each key head of a sequence is cut alike: by rows where it has many, as a prompt does, and
// by keys where it has few, as a decoding step does (flash-decoding).

#include "providers/cpu/attention/kernel.h"

#include <cmath>

namespace frit::cpu::attention {
namespace {

// Splitting keys costs little, so tasks are made small enough for the threads to finish together.
constexpr int64_t kTasksPerThread = 8;
// Sequences whose partial results do not fit in this are not split.
constexpr uint64_t kMaxSplitBytes = uint64_t{16} << 20;

// Into how many parts to cut the rows of each of `heads` key heads. Every part packs the keys anew, which costs as much
// as `overhead` rows, so rows are cut finer than they must be only to give the threads even shares.
int64_t RowParts(int64_t rows, int64_t overhead, int64_t heads, int64_t threads) {
  const auto time = [&](int64_t parts) { return CeilDiv(heads * parts, threads) * (CeilDiv(rows, parts) + overhead); };
  // Rows may cost unequally, as under a causal mask, so the largest tasks are only for threads that get many.
  const int64_t fewest = std::clamp(CeilDiv(kTasksPerThread * threads, heads), CeilDiv(rows, kMaxTaskRows),
                                    CeilDiv(rows, kMaxTaskRows / 3));
  int64_t best = fewest, shortest = time(fewest);
  for (int64_t parts = fewest + 1; parts <= std::min(rows, fewest + threads); ++parts) {
    if (heads * (rows + parts * overhead) >= shortest * threads) break;
    if (time(parts) < shortest) best = parts, shortest = time(parts);
  }
  return best;
}

}  // namespace

// A sequence and its tasks: `parts` for each key head.
struct Kernel::Job {
  Sequence sequence;
  int64_t rows = 0;
  double cost = 0;  // Of one key head.
  KeyRange blocks;
  int64_t first_task = 0, parts = 0;
  // Set if it is cut by keys. For each key head, a line that counts the unfinished tasks, and then the partial results.
  std::byte* splits = nullptr;
};

Kernel::Kernel(const AttentionProblem& problem, DataType key_dtype, PrepareContext& context)
    : tiling_(problem, key_dtype, context),
      run_task_(ChooseTaskFunction()),
      threads_(context.threads()),
      jobs_(context.ReserveScratch(problem.batch * sizeof(Job))) {
  const int64_t blocks = CeilDiv(problem.keys, tiling_.block_keys);
  if (threads_ > 1 && blocks > 1) {
    const int64_t heads = std::min(problem.batch * problem.kv_heads, kTasksPerThread * threads_);
    const int64_t rows = std::min(problem.queries * tiling_.group, kStripRows);
    split_bytes_ = std::min(heads * SplitBytes(blocks, rows), kMaxSplitBytes);
  }
  splits_ = context.ReserveScratch(split_bytes_);
}

uint64_t Kernel::SplitBytes(int64_t blocks, int64_t rows) const {
  return kAlignment + blocks * tiling_.PartialBytes(rows);
}

// Returns the number of tasks.
int64_t Kernel::Schedule(const RunContext& run, Span<Job> jobs) const {
  const AttentionProblem& problem = tiling_.problem;
  const int64_t kv_heads = problem.kv_heads, overhead = tiling_.kernels->tile_rows;
  double total = 0;
  for (Job& job : jobs) {
    const KeyRange keys = problem.CanSkipHiddenKeys() ? job.sequence.InBand(problem) : KeyRange{0, job.sequence.keys};
    job.rows = job.sequence.queries * tiling_.group;
    job.cost = static_cast<double>(job.rows + overhead) * static_cast<double>(keys.size() + 1);
    job.blocks = {keys.begin / tiling_.block_keys, CeilDiv(keys.end, tiling_.block_keys)};
    total += job.cost * static_cast<double>(kv_heads);
  }
  int64_t tasks = 0;
  uint64_t used = 0;
  for (Job& job : jobs) {
    // All the work, counted in key heads like this sequence's.
    const int64_t heads = std::llround(std::min(total / job.cost, 1e9));
    const uint64_t bytes = SplitBytes(job.blocks.size(), job.rows);
    job.first_task = tasks;
    job.parts = std::min(job.blocks.size(), CeilDiv(kTasksPerThread * threads_, heads));
    if (job.rows <= kStripRows && job.rows > 0 && job.parts > 1 && used + kv_heads * bytes <= split_bytes_) {
      job.splits = run.scratch<std::byte>(splits_ + used);
      for (int64_t head = 0; head < kv_heads; ++head, used += bytes) *run.scratch<int64_t>(splits_ + used) = job.parts;
    } else {
      job.parts = job.rows == 0 ? 0 : RowParts(job.rows, overhead, heads, threads_);
    }
    tasks += kv_heads * job.parts;
  }
  return tasks;
}

void Kernel::Run(const RunContext& run, const Operands& operands, absl::FunctionRef<Sequence(int64_t)> sequence) const {
  const Span<Job> jobs(run.scratch<Job>(jobs_), tiling_.problem.batch);
  for (int64_t i = 0; i < tiling_.problem.batch; ++i) jobs[i] = {.sequence = sequence(i)};
  run.pool().ForEach(Schedule(run, jobs), [&](int64_t index, int worker) {
    const Job& job = std::ranges::upper_bound(jobs, index, {}, &Job::first_task)[-1];
    const int64_t kv_head = (index - job.first_task) / job.parts, part = (index - job.first_task) % job.parts;
    // Late queries see the most keys, so they go first.
    Task task = {job.sequence, kv_head, Part(job.rows, job.parts, job.parts - 1 - part)};
    if (job.splits != nullptr) {
      std::byte* shared = job.splits + kv_head * SplitBytes(job.blocks.size(), job.rows);
      const Part own(job.blocks.size(), job.parts, part);
      task.rows = Part(job.rows, 1, 0);
      task.unfinished = reinterpret_cast<int64_t*>(shared);
      task.partials = shared + kAlignment;
      task.all_blocks = job.blocks;
      task.own_blocks = {job.blocks.begin + own.first, job.blocks.begin + own.first + own.size};
    }
    run_task_(tiling_, operands, task, run.scratch<std::byte>(tiling_.scratch + worker * tiling_.worker_bytes));
  });
}

}  // namespace frit::cpu::attention
