#include "src/generate/decoding.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "src/ops/transformer/cached_attention.h"

namespace frit::generate {
namespace {

// A device plans and records a step anew each time that the sequence passes a multiple of this.
constexpr int64_t kKeyGranule = 256;

StatusOr<Tensor> WithColumn(const Tensor& matrix, Span<const int64_t> column) {
  const int64_t width = matrix.shape()[1];
  FRIT_ASSIGN(Tensor wider, Tensor::Allocate(kInt64, {matrix.shape()[0], width + 1}));
  int64_t* target = wider.mutable_data<int64_t>();
  for (size_t row = 0; row < column.size(); ++row) {
    target = std::copy_n(matrix.data<int64_t>() + row * width, width, target);
    *target++ = column[row];
  }
  return wider;
}

Shape Count(int64_t begin, int64_t end) {
  Shape numbers(end - begin);
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

// Each real token's place among those of its row.
StatusOr<Tensor> PositionsOf(const Tensor& mask) {
  FRIT_ASSIGN(Tensor positions, mask.Clone());
  int64_t* entry = positions.mutable_data<int64_t>();
  for (int64_t row = 0; row < mask.shape()[0]; ++row) {
    for (int64_t column = 0, real = 0; column < mask.shape()[1]; ++column, ++entry) *entry = *entry != 0 ? real++ : 0;
  }
  return positions;
}

// The tensors that a decoder's context inputs take, under the names of those inputs.
Tensors ContextFor(const Signature& signature, const Tensors& available) {
  Tensors context;
  for (const std::string& input : signature.context) {
    auto found = available.find(input);
    if (found == available.end()) found = available.find(PresentName(input));
    if (found != available.end()) context[input] = found->second;
  }
  return context;
}

// Widens the last axis at its start, with elements whose every byte is `fill`.
StatusOr<Tensor> PadLeft(const Tensor& tensor, int64_t width, int fill) {
  Shape shape = tensor.shape();
  const size_t from = std::exchange(shape.back(), width) * ElementSize(tensor.dtype());
  const size_t to = width * ElementSize(tensor.dtype());
  FRIT_ASSIGN(Tensor padded, Tensor::Allocate(tensor.dtype(), shape));
  auto* target = static_cast<std::byte*>(std::memset(padded.mutable_data(), fill, padded.bytes()));
  for (size_t row = 0; row < tensor.bytes() / from; ++row) {
    std::memcpy(target + (row + 1) * to - from, tensor.data<std::byte>() + row * from, from);
  }
  return padded;
}

Status PadKeys(Span<const std::string> per_key, Tensors& feeds) {
  Tensor& slots = feeds[std::string(kSlotsInput)];
  const int64_t keys = slots.shape().back();
  const int64_t width = RoundUp(keys, kKeyGranule);
  for (const std::string& name : per_key) {
    Tensor& tensor = feeds[name];
    // Any other broadcasts, or is the model's mistake.
    if (tensor.shape().back() != keys) continue;
    FRIT_ASSIGN(tensor, PadLeft(tensor, width, 0));
  }
  static_assert(kNoSlot == -1);
  FRIT_ASSIGN(slots, PadLeft(slots, width, 0xff));
  return OkStatus();
}

}  // namespace

Decoding::Decoding(const Decoder& decoder, Tensor tokens, Tensor mask, Tensors context, ThreadPool& pool)
    : decoder_(decoder),
      pool_(pool),
      tokens_(std::move(tokens)),
      mask_(std::move(mask)),
      context_(std::move(context)),
      past_(decoder, tokens_.shape()[0]) {}

StatusOr<Answers> Decoding::Begin(const Decoder* first, Questions questions) {
  questions_ = std::move(questions);
  const int64_t length = tokens_.shape()[1];
  if (first == nullptr) {
    context_ = ContextFor(decoder_.signature, context_);
    return Step(length);
  }
  FRIT_ASSIGN(Tensors feeds, Feeds(*first, length));
  FRIT_ASSIGN(Tensors outputs, first->step.Run(feeds, pool_));
  FRIT_TRY(past_.Keep(outputs));
  FRIT_TRY(past_.Import(outputs));
  outputs.merge(context_);
  context_ = ContextFor(decoder_.signature, outputs);
  return AnswersOf(*first, outputs);
}

StatusOr<Answers> Decoding::Continue(const Continuation& next, Questions questions) {
  questions_ = std::move(questions);
  if (next.sources != Count(0, tokens_.shape()[0])) FRIT_TRY(Select(next.sources));
  FRIT_ASSIGN(tokens_, WithColumn(tokens_, next.tokens));
  FRIT_ASSIGN(mask_, WithColumn(mask_, Tokens(next.tokens.size(), 1)));
  // Without a cache, every step runs the whole sequence.
  return Step(decoder_.signature.caches.empty() ? tokens_.shape()[1] : 1);
}

Status Decoding::Select(Span<const int64_t> sources) {
  // Once a prompt has all its rows, they trade places only among themselves, and have the same context.
  if (sources.size() != tokens_.shape()[0]) {
    for (auto& [name, tensor] : context_) {
      if (tensor.rank() == 0 || tensor.shape()[0] != tokens_.shape()[0]) continue;
      FRIT_ASSIGN(tensor, TakeRows(tensor, 0, sources));
    }
    hoisted_.reset();
  }
  FRIT_ASSIGN(tokens_, TakeRows(tokens_, 0, sources));
  FRIT_ASSIGN(mask_, TakeRows(mask_, 0, sources));
  return past_.Select(sources);
}

StatusOr<Tensors> Decoding::Feeds(const Decoder& decoder, int64_t added) {
  const Signature& signature = decoder.signature;
  const Shape columns = Count(tokens_.shape()[1] - added, tokens_.shape()[1]);
  Tensors feeds = ContextFor(signature, context_);
  FRIT_ASSIGN(feeds[signature.tokens], TakeRows(tokens_, 1, columns));
  FRIT_ASSIGN(const Tensor positions, PositionsOf(mask_));
  FRIT_ASSIGN(feeds[signature.positions], TakeRows(positions, 1, columns));
  feeds[signature.mask] = mask_;
  feeds[signature.cache_positions] = Tensor::Vector<int64_t>(columns);
  feeds[signature.logits_to_keep] = Tensor::Of<int64_t>({}, {1});
  feeds.erase("");
  if (decoder.chooses) {
    questions_.rules.rows = tokens_.shape()[0];
    feeds[std::string(kRulesInput)] = questions_.rules.ToTensor();
    // Where the host must choose, the device gets one question without a row, which costs it nothing.
    const bool on_host = questions_.NeedHost();
    const Question none;
    FRIT_ASSIGN(feeds[std::string(kQuestionsInput)],
                EncodeQuestions(on_host ? Span<const Question>(&none, 1) : questions_.each));
    feeds[std::string(kLogitRowsInput)] = Tensor::Vector<int64_t>({on_host ? INT64_MAX : 0});
  }
  if (!decoder_.signature.caches.empty()) FRIT_TRY(past_.Feed(added, feeds));
  return feeds;
}

Status Decoding::Hoist() {
  FRIT_ASSIGN(Tensors hoisted, decoder_.step.Upload(context_));
  if (decoder_.prelude) {
    FRIT_ASSIGN(Tensors outputs, decoder_.prelude->Run(context_, pool_, &decoder_.step));
    hoisted.merge(outputs);
  }
  hoisted_ = std::move(hoisted);
  return OkStatus();
}

StatusOr<Answers> Decoding::Step(int64_t added) {
  if (!hoisted_) FRIT_TRY(Hoist());
  FRIT_ASSIGN(Tensors feeds, Feeds(decoder_, added));
  for (const auto& [name, tensor] : *hoisted_) feeds[name] = tensor;
  if (decoder_.lengths) {
    FRIT_ASSIGN(Tensors lengths, decoder_.lengths->Run(feeds, pool_));
    feeds.merge(lengths);
  }
  if (decoder_.per_key && added == 1) FRIT_TRY(PadKeys(*decoder_.per_key, feeds));
  FRIT_ASSIGN(const Tensors outputs, decoder_.step.Run(feeds, pool_));
  FRIT_TRY(past_.Keep(outputs));
  return AnswersOf(decoder_, outputs);
}

StatusOr<Answers> Decoding::AnswersOf(const Decoder& decoder, const Tensors& outputs) const {
  if (decoder.chooses && !questions_.NeedHost()) {
    FRIT_ASSIGN(const Tensor candidates, Find(outputs, kCandidatesOutput));
    return DecodeAnswers(candidates);
  }
  FRIT_ASSIGN(const Tensor logits, Find(outputs, decoder.signature.logits));
  const int64_t rows = tokens_.shape()[0];
  FRIT_REQUIRE(logits.rank() >= 2 && logits.count() > 0 && logits.count() == rows * logits.shape().back(),
               "the last position's logits have shape ", ToString(logits.shape()), ", expected [", rows,
               ", 1, vocabulary]");
  FRIT_ASSIGN(const Tensor floats, logits.dtype() == kFloat32 ? logits : logits.To(kFloat32));
  return Answer(questions_, floats.Reshaped({rows, logits.shape().back()}));
}

}  // namespace frit::generate
