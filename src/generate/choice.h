#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "src/generate/settings.h"
#include "src/ops/transformer/choose_tokens.h"

// All that a search asks of a step's logits. A device answers the same questions with frit.ChooseTokens.
namespace frit::generate {

inline constexpr int64_t kNoRow = -1;

// A change to one row of numbers, one for each token. Only the host can make it.
using Edit = std::function<void(Span<float>)>;

// Which tokens may follow one sequence? A row's scores are edited in the order of these members; tokens outside the
// vocabulary are passed over. The answer lists the best tokens, of equals the lowest first, and NaN counts as infinity.
// Or it has the best score and the token at `draw`, where those that top_k and top_p keep lie in their own order.
struct Question {
  int64_t row = kNoRow;
  Edit edit_logits;  // Before they are normalised.
  std::vector<Edit> first_edits;
  Tokens penalized;               // Each at most once.
  std::optional<int64_t> forced;  // Its score becomes zero, and all others are banned.
  Tokens banned;
  std::vector<Edit> last_edits;
  uint64_t draw = 0;  // A fraction of 2^53.
};

struct Questions {
  bool NeedHost() const;

  ChoiceRules rules;
  std::vector<Question> each;
  // Before a draw, gets the weights that top_k and top_p keep, and zeroes some, but never all.
  Edit narrow;
};

struct Candidate {
  float score;
  int64_t token;
};

// By question. One without a row has no meaningful answer.
using Answers = std::vector<std::vector<Candidate>>;

// `logits` is float32 [rows, vocabulary].
Answers Answer(const Questions& questions, const Tensor& logits);

void LogSoftmax(Span<float> scores);
// Above 1, `penalty` lowers the scores of these tokens, whatever their sign.
void Penalize(const Tokens& tokens, float penalty, Span<float> scores);

// To and from the tensors of frit.ChooseTokens.
StatusOr<Tensor> EncodeQuestions(Span<const Question> questions);
Answers DecodeAnswers(const Tensor& candidates);

// Keeps `list` sorted by score and no longer than `capacity`. Of equals, the earlier one wins.
template <class Item>
void InsertRanked(Item item, size_t capacity, std::vector<Item>& list) {
  if (list.size() == capacity && item.score <= list.back().score) return;
  list.insert(std::ranges::upper_bound(list, item.score, std::greater(), &Item::score), std::move(item));
  if (list.size() > capacity) list.pop_back();
}

}  // namespace frit::generate
