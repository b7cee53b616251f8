// A step here has a row for each token, of whichever request, and logits only for the tokens that end a sequence. With
// a recurrent state it has a row, and logits, for each chunk.

#include <algorithm>

#include "src/generate/decoding.h"
#include "src/generate/states.h"

namespace frit::generate {
namespace {

// What a request asks and is told. Any thread's step may read and fill it.
struct Inquiry : Request {
  Questions questions;
  Answers answers;  // By question; empty where the host must answer from the logits.
  Tensor logits;    // [rows, vocabulary]
};

Inquiry& InquiryOf(const Chunk& chunk) { return static_cast<Inquiry&>(*chunk.request); }

class SharedStep {
 public:
  SharedStep(const Decoder& decoder, const Chunks& chunks) : decoder_(decoder), chunks_(chunks) {
    std::ranges::copy_if(chunks, std::back_inserter(ending_), &Chunk::is_last);
  }

  Status Run(KvCache& cache, ThreadPool& pool) {
    FRIT_ASSIGN(Tensors feeds, FeedTokens());
    const std::optional<Questions> questions = decoder_.chooses ? JoinQuestions() : std::nullopt;
    const Chunks& with_logits = decoder_.tokens_are_rows() ? ending_ : chunks_;
    FRIT_TRY(decoder_.FeedQuestions(questions ? &*questions : nullptr, std::ssize(with_logits), feeds));
    FRIT_TRY(FeedStates(decoder_.signature, chunks_, feeds));
    const auto pin = cache.Pin();
    FRIT_TRY(cache.Feed(chunks_, feeds).status());
    FRIT_ASSIGN(const Tensors outputs, decoder_.step.Run(feeds, pool));
    FRIT_TRY(KeepStates(decoder_.signature, chunks_, outputs));
    if (ending_.empty()) return OkStatus();
    if (!questions) return HandOutLogits(outputs);
    FRIT_ASSIGN(Answers answers, AnswersIn(outputs));
    for (size_t i = 0; i < answers.size(); ++i) *places_[i] = std::move(answers[i]);
    return OkStatus();
  }

 private:
  StatusOr<Tensors> FeedTokens() const {
    Tokens tokens, positions, wanted;
    for (const Chunk& chunk : chunks_) {
      const Sequence& sequence = chunk.sequence();
      for (int64_t position = sequence.computed; position < sequence.computed + chunk.count; ++position) {
        tokens.push_back(sequence.tokens[position]);
        const int64_t threshold = decoder_.long_rope ? decoder_.long_rope->threshold : 0;
        positions.push_back(position + (sequence.is_long || position >= threshold ? threshold : 0));
      }
      if (chunk.is_last()) wanted.push_back(std::ssize(tokens) - 1);
    }
    const int64_t rows = decoder_.tokens_are_rows() ? std::ssize(tokens) : std::ssize(chunks_);
    const Shape shape = {rows, std::ssize(tokens) / rows};
    Tensors feeds = {{decoder_.signature.tokens, Tensor::Of<int64_t>(shape, tokens)},
                     {std::string(kWantedRowsInput), Tensor::Vector<int64_t>(wanted)}};
    FRIT_TRY(decoder_.FeedPositions(Tensor::Of<int64_t>(shape, positions), feeds));
    return feeds;
  }

  // A device answers a step's questions under one set of rules. Empty if the host must answer.
  std::optional<Questions> JoinQuestions() {
    if (ending_.empty()) return std::nullopt;
    Questions joined = {InquiryOf(ending_[0]).questions.rules};
    for (auto first = ending_.begin(), end = first; first != ending_.end(); first = end) {
      end = std::find_if(first, ending_.end(), [&](const Chunk& chunk) { return chunk.request != first->request; });
      Inquiry& inquiry = InquiryOf(*first);
      if (inquiry.questions.NeedHost() || inquiry.questions.rules != joined.rules) return std::nullopt;
      for (size_t i = 0; i < inquiry.questions.each.size(); ++i) {
        const Question& question = inquiry.questions.each[i];
        const auto chunk = std::ranges::lower_bound(first, end, question.row, {}, &Chunk::row);
        if (chunk == end || chunk->row != question.row) continue;
        joined.each.push_back(question);
        joined.each.back().row = chunk - ending_.begin();
        places_.push_back(&inquiry.answers[i]);
      }
    }
    return joined;
  }

  Status HandOutLogits(const Tensors& outputs) const {
    FRIT_ASSIGN(const Tensor logits, decoder_.LogitsIn(outputs, std::ssize(ending_)));
    const int64_t vocabulary = logits.shape()[1];
    for (size_t i = 0; i < ending_.size(); ++i) {
      Inquiry& inquiry = InquiryOf(ending_[i]);
      const Shape shape = {std::ssize(inquiry.rows), vocabulary};
      if (const size_t last = i + shape[0] - 1; last < ending_.size() && ending_[last].request == &inquiry) {
        inquiry.logits = logits.Part(i * vocabulary * sizeof(float), shape);
        i = last;
        continue;
      }
      // Its rows end in several steps.
      if (!inquiry.logits.defined()) {
        FRIT_ASSIGN(inquiry.logits, Tensor::Allocate(kFloat32, shape));
      }
      std::copy_n(logits.data<float>() + i * vocabulary, vocabulary,
                  inquiry.logits.mutable_data<float>() + ending_[i].row * vocabulary);
    }
    return OkStatus();
  }

  const Decoder& decoder_;
  const Chunks& chunks_;
  Chunks ending_;
  std::vector<std::vector<Candidate>*> places_;  // For the answer to each joined question.
};

Inquiry InquiryAbout(Span<const Tokens> prompts, const std::string& cache_salt) {
  Inquiry inquiry;
  for (const Tokens& prompt : prompts) inquiry.rows.push_back({prompt, std::hash<std::string>()(cache_salt)});
  return inquiry;
}

class SharedDecoding final : public Decoding {
 public:
  SharedDecoding(const Decoder& decoder, Engine& engine, Inquiry inquiry, ThreadPool& pool)
      : decoder_(decoder), cache_(engine.cache()), pool_(pool), inquiry_(std::move(inquiry)), seat_(engine, inquiry_) {
    for (const Sequence& row : inquiry_.rows) reused_ += std::ssize(row.tokens);
  }

  StatusOr<Answers> Begin(Questions questions) override {
    FRIT_ASSIGN(Answers answers, Ask(std::move(questions)));
    reused_ = std::max<int64_t>(reused_ - inquiry_.computed, 0);
    return answers;
  }

  StatusOr<Answers> Continue(const Continuation& next, Questions questions) override {
    seat_.Continue(next);
    return Ask(std::move(questions));
  }

  int64_t reused_tokens() const override { return reused_; }

 private:
  StatusOr<Answers> Ask(Questions questions) {
    inquiry_.answers.assign(questions.each.size(), {});
    inquiry_.questions = std::move(questions);
    FRIT_TRY(seat_.Compute([&](const Chunks& chunks) { return SharedStep(decoder_, chunks).Run(cache_, pool_); }));
    Answers answers = std::move(inquiry_.answers);
    if (!inquiry_.logits.defined()) return answers;
    for (size_t i = 0; i < answers.size(); ++i) {
      if (!answers[i].empty()) inquiry_.questions.each[i].row = kNoRow;
    }
    Answers on_host = Answer(inquiry_.questions, std::exchange(inquiry_.logits, {}));
    for (size_t i = 0; i < answers.size(); ++i) {
      if (answers[i].empty()) answers[i] = std::move(on_host[i]);
    }
    return answers;
  }

  const Decoder& decoder_;
  KvCache& cache_;
  ThreadPool& pool_;
  int64_t reused_ = 0;
  Inquiry inquiry_;
  Engine::Seat seat_;  // Last, so that no step reads the others once they are gone.
};

}  // namespace

std::unique_ptr<Decoding> DecodeInSharedSteps(const Decoder& decoder, Engine& engine, Span<const Tokens> prompts,
                                              const std::string& cache_salt, ThreadPool& pool) {
  return std::make_unique<SharedDecoding>(decoder, engine, InquiryAbout(prompts, cache_salt), pool);
}

}  // namespace frit::generate
