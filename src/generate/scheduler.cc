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

void Scheduler::Release(Request& request) {
  for (Sequence& row : request.rows) blocks_.Retire(row);
  request.admitted = false;
}

void Scheduler::Remove(Request& request) {
  Release(request);
  std::erase(requests_, &request);
}

void Scheduler::Continue(Request& request, const Continuation& next) {
  std::vector<int> heirs(request.rows.size());
  for (const int64_t source : next.sources) ++heirs[source];
  // A beam that loses is of no use to anyone. A row that leaves the batch has ended, and may be continued later.
  const bool ends = next.sources.size() < request.rows.size();
  for (size_t row = 0; row < heirs.size(); ++row) {
    if (heirs[row] == 0) ends ? blocks_.Retire(request.rows[row]) : blocks_.Rewind(request.rows[row], 0);
  }
  std::vector<Sequence> rows;
  for (size_t row = 0; row < next.sources.size(); ++row) {
    Sequence& source = request.rows[next.sources[row]];
    rows.push_back(--heirs[next.sources[row]] > 0 ? blocks_.Fork(source) : std::exchange(source, {}));
    rows.back().tokens.push_back(next.tokens[row]);
  }
  request.rows = std::move(rows);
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

bool Scheduler::AddChunks(Request& request, int64_t& budget, Chunks& step) {
  for (size_t index = 0; index < request.rows.size(); ++index) {
    Sequence& row = request.rows[index];
    blocks_.Reuse(row);
    const auto count = [&] { return row.pending() > 1 ? std::min(row.pending(), budget) : row.pending(); };
    if (count() == 0) continue;
    while (!blocks_.Reserve(row, count())) {
      if (PreemptYoungerThan(request)) continue;
      if (!step.empty() || !IsOldestAdmitted(request)) return false;
      if (row.computed % kBlockTokens == 0) {
        Wake(request, CacheTooSmall(blocks_.limit()));
        return false;
      }
      // A block that is reused in part takes room twice while it is copied.
      blocks_.Rewind(row, row.computed / kBlockTokens * kBlockTokens);
    }
    step.push_back({&request, index, count()});
    if (row.pending() > 1) budget -= step.back().count;
  }
  return true;
}

Chunks Scheduler::NextOf(bool suspects) {
  int64_t budget = std::ranges::any_of(requests_, IsDecoding) ? kPromptTokensBesideDecoding : kPromptTokens;
  bool admits = true;
  Chunks step;
  for (Request* request : requests_) {
    if (!request->waiting || request->suspect != suspects) continue;
    if (!request->admitted) admits = admits && budget > 0 && Admit(*request);
    if (!request->admitted) continue;
    if (!AddChunks(*request, budget, step) || suspects) break;
  }
  return step;
}

Chunks Scheduler::NextForAll() {
  Chunks alone = NextOf(/*suspects=*/true);
  return !alone.empty() ? alone : NextOf(/*suspects=*/false);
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
    if (blocks_.Reserve(request.rows[index], step.back().count)) continue;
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
