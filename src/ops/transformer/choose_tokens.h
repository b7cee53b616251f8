#pragma once

#include "src/ops/op_def.h"

// frit.ChooseTokens(logits, questions, rules): a decoding step's choice of tokens, for a device, so that its logits
// need not leave it. src/generate/choice.h says what a question means, and answers it on the host.
//
// Each row of `questions` has the columns below, then the penalised tokens, then the banned ones. The result is float32
// [questions, candidates, 2], a score and a token each. It trusts its operands, so no file can name it.
namespace frit {

enum ChooseTokensInput : uint8_t { kLogits, kQuestions, kChoiceRules };

enum QuestionColumn : uint8_t { kAskedRow, kForcedToken, kDraw, kPenalizedCount, kBannedCount, kEditedTokens };

// The tokens that float32 can hold.
inline constexpr int64_t kMaxChosenVocabulary = 1 << 24;

// What all the questions of a step have in common.
struct ChoiceRules {
  static ChoiceRules Read(const Tensor& tensor);
  Tensor ToTensor() const;
  friend bool operator==(const ChoiceRules&, const ChoiceRules&) = default;

  int64_t rows = 0;         // Of the logits.
  int64_t candidates = 1;   // At most. A draw gives one.
  bool normalizes = false;  // Whether scores start as log probabilities, or as the logits.
  float repetition_penalty = 1;

  bool samples = false;
  float temperature = 1;
  int64_t top_k = 0;
  float top_p = 1;
  int64_t min_tokens_to_keep = 1;
};

const OpDef& ChooseTokensOp();

}  // namespace frit
