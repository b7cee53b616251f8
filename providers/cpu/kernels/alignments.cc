// DynamicTimeWarping and BifurcationDetector, which match one sequence against another.

#include <algorithm>
#include <limits>

#include "providers/cpu/kernels/families.h"

namespace frit::cpu {
namespace {

// The cell that a path comes from.
enum Move : uint8_t { kDiagonal, kAbove, kLeft };

// The cheapest way into each cell. Only a strict minimum beats the left cell, as in Whisper's own alignment.
void FindMoves(const float* costs, int64_t rows, int64_t columns, uint8_t* moves) {
  constexpr float kUnreachable = std::numeric_limits<float>::infinity();
  std::vector<float> totals(columns, kUnreachable);  // Of the row above, until this row overwrites them.
  for (int64_t row = 0; row < rows; ++row) {
    float diagonal = row == 0 ? 0 : kUnreachable;
    float left = kUnreachable;
    for (float& total : totals) {
      const float above = total;
      const Move move = diagonal < above && diagonal < left ? kDiagonal
                        : above < diagonal && above < left  ? kAbove
                                                            : kLeft;
      total = left = *costs++ + (move == kDiagonal ? diagonal : move == kAbove ? above : left);
      diagonal = above;
      *moves++ = move;
    }
  }
}

// The rows and then the columns of the cheapest path from the first cell to the last.
StatusOr<std::vector<Datum>> WarpTime(const Node& /*node*/, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  const Tensor& costs = inputs[0].tensor();
  const int64_t rows = costs.shape()[costs.rank() - 2], columns = costs.shape().back();
  FRIT_ASSIGN(Tensor moves, Tensor::Allocate(kUint8, costs.shape()));
  if (costs.count() > 0) FindMoves(costs.data<float>(), rows, columns, moves.mutable_data<uint8_t>());

  std::vector<std::pair<int32_t, int32_t>> backwards;
  for (int64_t row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
    backwards.emplace_back(row, column);
    const uint8_t move = moves.data<uint8_t>()[row * columns + column];
    if (move != kLeft) --row;
    if (move != kAbove) --column;
  }
  const int64_t length = std::ssize(backwards);
  FRIT_ASSIGN(Tensor path, Tensor::Allocate(kInt32, {2, length}));
  auto* cells = path.mutable_data<int32_t>();
  for (int64_t i = 0; i < length; ++i) std::tie(cells[i], cells[length + i]) = backwards[length - 1 - i];
  return std::vector<Datum>{path};
}

using Tokens = Span<const int64_t>;

// Where the source goes on after the longest suffix of `tokens` that it holds, or -1 if it holds that twice or none.
int64_t FindContinuation(Tokens source, Tokens tokens, int64_t shortest, int64_t longest) {
  int64_t next = -1;
  for (int64_t size = shortest; size <= std::min<int64_t>(longest, std::ssize(tokens)); ++size) {
    const auto match = std::ranges::search(source, tokens.last(size));
    if (match.empty()) break;
    next = match.end() - source.begin();
    if (match.end() == source.end()) break;
    if (!std::ranges::search(source.subspan(next - size + 1), tokens.last(size)).empty()) next = -1;
  }
  return next;
}

// Accepts predicted tokens up to and including the first that departs from the source.
StatusOr<std::vector<Datum>> DetectBifurcation(const Node& node, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  const Tokens source = inputs[0].tensor().values<int64_t>();
  const Tokens current = inputs[1].tensor().values<int64_t>();
  Tokens accepted;
  if (node.input(3) != nullptr) {
    const Tokens predicted = inputs[3].tensor().values<int64_t>();
    const int64_t start = inputs[2].tensor().values<int64_t>()[0];
    FRIT_REQUIRE(start >= 0 && start <= std::ssize(source), "prev_suffix_match_idx is ", start,
                 ", but must be from 0 to ", source.size());
    const Tokens draft = source.subspan(start);
    FRIT_REQUIRE(predicted.size() == draft.size() + 1, "pred_tokens has ", predicted.size(), " tokens, but must have ",
                 draft.size() + 1, ": one more than src_tokens has left");
    accepted = predicted.first(std::ranges::mismatch(draft, predicted).in1 - draft.begin() + 1);
  }
  FRIT_ASSIGN(Tensor tokens, Tensor::Allocate(kInt64, {std::ssize(current) + std::ssize(accepted)}));
  std::ranges::copy(accepted, std::ranges::copy(current, tokens.mutable_data<int64_t>()).out);
  const int64_t next = FindContinuation(source, tokens.values<int64_t>(), node.attributes.GetInt("min_ngram_size"),
                                        node.attributes.GetInt("max_ngram_size"));
  std::vector<Datum> results = {tokens, Tensor::Of<int64_t>(inputs[2].tensor().shape(), {next})};
  results.resize(node.outputs().size());
  return results;
}

}  // namespace

void AddAlignments(KernelTable& table) {
  table.AddSelfSized("com.microsoft.DynamicTimeWarping", kFloat32, WarpTime);
  table.AddSelfSized("com.microsoft.BifurcationDetector", kInt64, DetectBifurcation);
}

}  // namespace frit::cpu
