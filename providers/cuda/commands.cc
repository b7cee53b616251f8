#include "providers/cuda/commands.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace frit::cuda {
namespace {

// Another thread may spoil a recording, and a library may do what cannot be recorded. Such a list goes on being issued.
constexpr int kAttemptsToRecord = 3;

template <class T>
const T& Take(const char*& cursor) {
  return *reinterpret_cast<const T*>(std::exchange(cursor, cursor + sizeof(T)));
}

}  // namespace

void Commands::Copy(const void* source, void* target, size_t bytes) {
  Append(Command{.kind = Kind::kCopy, .source = source, .target = target, .count = static_cast<int64_t>(bytes)});
}

void Commands::Multiply(const std::shared_ptr<const Product>& product, const ProductOperands& operands) {
  Append(Command{.kind = Kind::kMultiply, .source = product.get()});
  Append(operands);
  pending_.products.push_back(product);
}

Status Commands::Submit(Queue& queue) {
  const absl::Cleanup start_anew = [this] {
    pending_.bytes.clear();
    pending_.products.clear();
    last_launch_ = 0;
  };
  // A lone copy has nothing to gain.
  if (pending_.bytes.size() <= sizeof(Command)) return Issue(pending_, queue);
  Remembered& known = Remember();
  const int64_t attempt = known.runs++ - kRunsBeforeRecording;
  if (known.recording == nullptr && attempt >= 0 && attempt < kAttemptsToRecord) {
    queue.Tune(known.list.products);
    auto recording = queue.Record([&] { return Issue(known.list, queue); });
    ++(recording.ok() ? counters_.graph_captures : counters_.failed_graph_captures);
    if (recording.ok()) known.recording = *std::move(recording);
  }
  if (known.recording == nullptr) return Issue(known.list, queue);
  ++counters_.graph_replays;
  return known.recording->Replay(queue);
}

Commands::Remembered& Commands::Remember() {
  const auto found =
      std::ranges::find_if(remembered_, [&](const Remembered& known) { return known.list.bytes == pending_.bytes; });
  if (found != remembered_.end()) {
    remembered_.splice(remembered_.begin(), remembered_, found);
  } else {
    if (remembered_.size() == kMaxRemembered) remembered_.pop_back();
    remembered_.push_front({pending_});
  }
  return remembered_.front();
}

Status Commands::Issue(const List& list, Queue& queue) {
  for (const char* cursor = list.bytes.data(); cursor != list.bytes.data() + list.bytes.size();) {
    const auto& command = Take<Command>(cursor);
    switch (command.kind) {
      case Kind::kLaunch:
        FRIT_TRY(queue.Launch(command.kernel, command.count, cursor));
        cursor += command.kernel.args_bytes;
        break;
      case Kind::kCopy:
        FRIT_TRY(queue.Copy(command.source, command.target, command.count));
        break;
      case Kind::kMultiply:
        FRIT_TRY(static_cast<const Product*>(command.source)->Enqueue(queue, Take<ProductOperands>(cursor)));
    }
  }
  return OkStatus();
}

}  // namespace frit::cuda
