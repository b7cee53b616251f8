#include "src/generate/scheduler.h"

#include <algorithm>
#include <ranges>

#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {
namespace {

bool IsDecoding(const Request* request) {
  return request->waiting && request->admitted &&
         std::ranges::all_of(request->rows, [](const Sequence& row) { return row.pending() <= 1; });
}

void Wake(Request& request, Status status) {
  request.waiting = false;
  request.status = std::move(status);
}

}  // namespace

Status CacheTooSmall(int64_t block_limit) {
  return absl::ResourceExhaustedError(
      StrCat("the request does not fit the KV cache, which holds at most ", block_limit * kBlockTokens,
             " tokens, or fewer if memory runs out; send fewer tokens or sequences, or raise the cache's limit"));
}

void Scheduler::Add(Request& request) {
  for (Sequence& row : request.rows) row.is_long = IsLong(row);
  requests_.push_back(&request);
}

void Scheduler::Release(Request& request) {
  for (Sequence& row : request.rows) blocks_.Retire(row);
  request.admitted = false;
}

void Scheduler::Remove(Request& request) {
  Release(request);
  std::erase(requests_, &request);
}

void Scheduler::Continue(Request& request, const Continuation& next) {
  if (!std::ranges::equal(next.sources, std::views::iota(int64_t{0}, std::ssize(request.rows)))) {
    std::vector<Sequence> rows;
    rows.reserve(next.sources.size());
    for (const int64_t source : next.sources) rows.push_back(request.rows[source]);
    for (const Sequence& row : rows) blocks_.Share(row);
    // A beam that loses is of no use to anyone. A row that leaves the batch has ended, and may be continued later.
    const bool some_end = rows.size() < request.rows.size();
    for (Sequence& row : request.rows) some_end ? blocks_.Retire(row) : blocks_.Rewind(row, 0);
    request.rows = std::move(rows);
  }
  for (size_t index = 0; index < request.rows.size(); ++index) {
    Sequence& row = request.rows[index];
    row.tokens.push_back(next.tokens[index]);
    if (row.is_long || !IsLong(row) || !long_rope_->recomputes()) continue;
    blocks_.Retire(row);
    row.is_long = true;
  }
}

bool Scheduler::IsOldestAdmitted(const Request& request) const {
  return std::none_of(requests_.begin(), std::ranges::find(requests_, &request), std::mem_fn(&Request::admitted));
}

bool Scheduler::Admit(Request& request) {
  int64_t needed = 0;
  for (Sequence& row : request.rows) {
    blocks_.Reuse(row);
    needed += BlocksFor(std::ssize(row.tokens) + 1) - row.computed / kBlockTokens;
  }
  request.admitted = needed <= blocks_.available() || IsOldestAdmitted(request);
  if (!request.admitted) Release(request);
  return request.admitted;
}

bool Scheduler::PreemptYoungerThan(const Request& request) {
  Request* youngest = *std::ranges::find_if(std::views::reverse(requests_), &Request::admitted);
  if (youngest != &request) Release(*youngest);
  return youngest != &request;
}

int64_t Scheduler::ChunkSize(const Sequence& row, const Room& room) const {
  if (row.pending() <= 1) return room.single_tokens ? row.pending() : 0;
  if (row.pending() <= room.short_prompt_tokens) return row.pending();
  const int64_t count = std::min(row.pending(), room.prompt_tokens);
  // A snapshot can be taken only where both a chunk and a block end.
  const int64_t to_block_end =
      std::min<int64_t>(row.computed + count, std::ssize(row.tokens) - 1) / kBlockTokens * kBlockTokens - row.computed;
  return blocks_.has_states() && to_block_end > 0 ? to_block_end : count;
}

bool Scheduler::AddChunks(Request& request, Room& room, Chunks& step) {
  for (size_t index = 0; index < request.rows.size(); ++index) {
    Sequence& row = request.rows[index];
    blocks_.Reuse(row);
    if (ChunkSize(row, room) == 0) continue;
    int64_t count = blocks_.Reserve(row, ChunkSize(row, room));
    while (count < ChunkSize(row, room) && PreemptYoungerThan(request))
      count = blocks_.Reserve(row, ChunkSize(row, room));
    if (count == 0 && step.empty() && IsOldestAdmitted(request)) {
      // A block that is reused in part takes room twice while it is copied.
      if (!blocks_.has_states()) blocks_.Rewind(row, row.computed / kBlockTokens * kBlockTokens);
      count = blocks_.Reserve(row, ChunkSize(row, room));
      if (count == 0) Wake(request, CacheTooSmall(blocks_.limit()));
    }
    if (count == 0) return false;
    step.push_back({&request, index, count});
    if (row.pending() == 1) continue;
    int64_t& left = count <= room.prompt_tokens ? room.prompt_tokens : room.short_prompt_tokens;
    left = blocks_.has_states() ? 0 : left - count;
  }
  return true;
}

Chunks Scheduler::NextOf(bool suspects, Room room) {
  bool admits = true;
  Chunks step;
  for (Request* request : requests_) {
    if (!request->waiting || request->suspect != suspects) continue;
    const bool is_new = !request->admitted;
    if (is_new) admits = admits && Admit(*request);
    if (!request->admitted) continue;
    const bool had_room = AddChunks(*request, room, step);
    // By the time that it starts, the cache may be full.
    if (is_new && (step.empty() || step.back().request != request)) Release(*request);
    if (!had_room || (suspects && !step.empty())) break;
  }
  return step;
}

Chunks Scheduler::NextForAll() {
  const int64_t tokens = std::ranges::any_of(requests_, IsDecoding) ? kPromptTokensBesideDecoding : kPromptTokens;
  for (const bool suspects : {true, false}) {
    for (int turn = 0; turn < (blocks_.has_states() ? 2 : 1); ++turn) {
      const bool prompts = std::exchange(is_prompts_turn_, !is_prompts_turn_);
      Chunks step = NextOf(suspects, blocks_.has_states() ? Room{prompts ? tokens : 0, !prompts}
                                                          : Room{tokens, true, kShortPromptTokens});
      if (!step.empty()) return step;
    }
  }
  return {};
}

Chunks Scheduler::NextApart(Request& request) {
  if (!request.admitted) {
    int64_t promised = 0;
    for (const Request* other : requests_) {
      promised += std::min(other->worst_case, blocks_.limit());
      if (other == &request) break;
    }
    if (promised > blocks_.limit()) return {};
    request.admitted = true;
  }
  Chunks step;
  for (size_t index = 0; index < request.rows.size(); ++index) {
    step.push_back({&request, index, request.rows[index].pending()});
    if (blocks_.Reserve(request.rows[index], step.back().count) == step.back().count) continue;
    Wake(request, CacheTooSmall(blocks_.limit()));
    return {};
  }
  return step;
}

void Scheduler::Complete(const Chunks& step, const Status& status) {
  const bool is_shared = step.front().request != step.back().request;
  for (size_t i = 0; i < step.size(); ++i) {
    Request& request = *step[i].request;
    if (status.ok()) {
      blocks_.Commit(request.rows[step[i].row], step[i].count);
      request.computed += step[i].count;
    }
    if (i + 1 < step.size() && step[i + 1].request == &request) continue;
    request.suspect = !status.ok() && is_shared;
    const bool is_done = std::ranges::none_of(request.rows, &Sequence::pending);
    if (status.ok() ? is_done : !is_shared) Wake(request, status);
  }
}

}  // namespace frit::generate
