// A step here is the model as it was exported, on the rows of one request. Padding takes room in the cache like any
// token, and the model's own masks hide it. What is not in the cache's blocks passes from output to input.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "src/generate/decoding.h"

namespace frit::generate {
namespace {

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

StatusOr<Tensor> Zeros(DataType dtype, Shape shape) {
  FRIT_ASSIGN(Tensor zeros, Tensor::Allocate(dtype, std::move(shape)));
  std::fill_n(zeros.mutable_data<std::byte>(), zeros.bytes(), std::byte{0});
  return zeros;
}

StatusOr<Tensor> PadLastAxis(const Tensor& tensor, int64_t width) {
  Shape shape = tensor.shape();
  const size_t from = std::exchange(shape.back(), width) * ElementSize(tensor.dtype());
  const size_t to = width * ElementSize(tensor.dtype());
  FRIT_ASSIGN(Tensor padded, Zeros(tensor.dtype(), shape));
  for (size_t row = 0; row < tensor.bytes() / from; ++row) {
    std::memcpy(padded.mutable_data<std::byte>() + row * to, tensor.data<std::byte>() + row * from, from);
  }
  return padded;
}

// One entry for each of the largest groups of one size into which equal neighbours fall.
Shape Grouped(const Shape& entries) {
  size_t size = entries.size();
  for (size_t i = 1; i < entries.size(); ++i) {
    if (entries[i] != entries[i - 1]) size = std::gcd(size, i);
  }
  Shape groups;
  for (size_t i = 0; i < entries.size(); i += size) groups.push_back(entries[i]);
  return groups;
}

Request RequestFor(const Tensor& tokens, Growth growth) {
  const int64_t prompts = tokens.shape()[0], length = tokens.shape()[1];
  Request request = {.worst_case = prompts * BlocksFor(length) + growth.rows * (BlocksFor(growth.new_tokens) + 1)};
  for (const int64_t* row = tokens.data<int64_t>(); std::ssize(request.rows) < prompts; row += length) {
    request.rows.push_back({Tokens(row, row + length)});
  }
  return request;
}

class PaddedDecoding final : public Decoding {
 public:
  PaddedDecoding(const Decoder& decoder, const Decoder* first, Engine& engine, const Batch& batch, Growth growth,
                 ThreadPool& pool)
      : decoder_(decoder),
        first_(first),
        cache_(engine.cache()),
        pool_(pool),
        tokens_(batch.tokens),
        mask_(batch.mask),
        prompts_(Count(0, rows())),
        context_(batch.context),
        context_prompts_(prompts_),
        request_(RequestFor(tokens_, growth)),
        seat_(engine, request_) {}

  StatusOr<Answers> Begin(Questions questions) override {
    for (const Cache& cache : decoder_.signature.caches) {
      FRIT_ASSIGN(carried_.emplace_back(), Zeros(cache.dtype, cache.ShapeFor(rows(), 0)));
    }
    if (first_ == nullptr) context_ = ContextFor(decoder_.signature, context_);
    return Ask(first_ != nullptr ? *first_ : decoder_, std::move(questions));
  }

  StatusOr<Answers> Continue(const Continuation& wanted, Questions questions) override {
    // In a batch of fixed size, copies of the last row take the place of those that have ended.
    Continuation next = wanted;
    while (std::ssize(next.sources) < decoder_.signature.fixed_rows.value_or(0)) {
      next.sources.push_back(wanted.sources.back());
      next.tokens.push_back(wanted.tokens.back());
    }
    if (next.sources != Count(0, rows())) FRIT_TRY(Select(next.sources));
    FRIT_ASSIGN(tokens_, WithColumn(tokens_, next.tokens));
    FRIT_ASSIGN(mask_, WithColumn(mask_, Tokens(next.tokens.size(), 1)));
    seat_.Continue(next);
    return Ask(decoder_, std::move(questions));
  }

 private:
  int64_t rows() const { return tokens_.shape()[0]; }
  int64_t length() const { return tokens_.shape()[1]; }
  bool IsStored(size_t cache) const { return std::ranges::count(decoder_.stores, cache, &Store::cache) > 0; }

  StatusOr<Answers> Ask(const Decoder& decoder, Questions questions) {
    const bool on_device = decoder.chooses && !questions.NeedHost();
    Tensors outputs;
    FRIT_TRY(seat_.Compute([&](const Chunks& step) -> Status {
      // Without a cache, every step runs the whole sequence.
      FRIT_ASSIGN(Tensors feeds, Feeds(decoder, decoder_.signature.caches.empty() ? length() : step[0].count));
      FRIT_TRY(decoder.FeedQuestions(on_device ? &questions : nullptr, rows(), feeds));
      const auto pin = cache_.Pin();
      FRIT_ASSIGN(outputs, &decoder == first_ ? RunFirst(step, feeds) : Run(step, std::move(feeds)));
      return OkStatus();
    }));
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (IsStored(i)) continue;
      FRIT_ASSIGN(carried_[i], Find(outputs, decoder_.signature.caches[i].present));
    }
    if (on_device) return AnswersIn(outputs);
    FRIT_ASSIGN(const Tensor logits, decoder.LogitsIn(outputs, rows()));
    return Answer(questions, logits);
  }

  // The inputs for the last `added` tokens.
  StatusOr<Tensors> Feeds(const Decoder& decoder, int64_t added) const {
    const Signature& signature = decoder.signature;
    const Shape columns = Count(length() - added, length());
    Tensors feeds = ContextFor(signature, context_);
    FRIT_ASSIGN(feeds[signature.tokens], TakeRows(tokens_, 1, columns));
    FRIT_ASSIGN(Tensor positions, PositionsOf(mask_));
    FRIT_ASSIGN(positions, TakeRows(positions, 1, columns));
    FRIT_TRY(decoder.FeedPositions(positions, feeds));
    feeds[signature.mask] = mask_;
    feeds[signature.cache_positions] = Tensor::Vector<int64_t>(columns);
    feeds[signature.logits_to_keep] = Tensor::Of<int64_t>({}, {1});
    feeds.erase("");
    for (size_t i = 0; i < carried_.size(); ++i) {
      const Cache& cache = decoder_.signature.caches[i];
      if (IsStored(i)) {
        Shape shape = cache.ShapeFor(rows(), length() - added);
        if (&decoder == &decoder_) shape[cache.head_axis()] = 0;
        FRIT_ASSIGN(feeds[cache.past], Tensor::Allocate(cache.dtype, shape));
      } else {
        feeds[cache.past] = carried_[i];
      }
    }
    return feeds;
  }

  StatusOr<Tensors> RunFirst(const Chunks& step, const Tensors& feeds) {
    FRIT_ASSIGN(Tensors outputs, first_->step.Run(feeds, pool_));
    FRIT_TRY(cache_.Import(step, decoder_.signature, outputs));
    outputs.merge(context_);
    context_ = ContextFor(decoder_.signature, outputs);
    return outputs;
  }

  StatusOr<Tensors> Run(const Chunks& step, Tensors feeds) {
    if (!hoisted_) FRIT_TRY(Hoist());
    for (const auto& [name, tensor] : *hoisted_) feeds[name] = tensor;
    FRIT_ASSIGN(const int64_t room, cache_.Feed(step, feeds));
    if (decoder_.lengths) {
      FRIT_ASSIGN(Tensors lengths, decoder_.lengths->Run(feeds, pool_));
      feeds.merge(lengths);
    }
    for (const std::string& name : decoder_.per_key) {
      Tensor& tensor = feeds[name];
      const int64_t keys = tensor.shape().back();
      FRIT_REQUIRE(keys == length() || keys == 1, "the model's attention has a mask or a bias for ", keys,
                   " keys, but there are ", length());
      if (keys == 1 || step[0].count > 1) continue;
      FRIT_ASSIGN(tensor, PadLastAxis(tensor, room));
    }
    return decoder_.step.Run(feeds, pool_);
  }

  Status Hoist() {
    FRIT_ASSIGN(Tensors hoisted, decoder_.step.Upload(context_));
    if (decoder_.prelude) {
      FRIT_ASSIGN(Tensors outputs, decoder_.prelude->Run(context_, pool_, &decoder_.step));
      hoisted.merge(outputs);
    }
    hoisted_ = std::move(hoisted);
    return OkStatus();
  }

  // Row i continues what was row sources[i].
  Status Select(Span<const int64_t> sources) {
    FRIT_ASSIGN(tokens_, TakeRows(tokens_, 0, sources));
    FRIT_ASSIGN(mask_, TakeRows(mask_, 0, sources));
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (IsStored(i)) continue;
      FRIT_ASSIGN(carried_[i], TakeRows(carried_[i], decoder_.signature.caches[i].batch_axis, sources));
    }
    Shape prompts;
    for (const int64_t source : sources) prompts.push_back(prompts_[source]);
    prompts_ = std::move(prompts);
    return SelectContext(decoder_.groups_context ? Grouped(prompts_) : prompts_);
  }

  Status SelectContext(const Shape& prompts) {
    if (prompts == context_prompts_) return OkStatus();
    Shape sources;
    for (const int64_t prompt : prompts) {
      sources.push_back(std::ranges::find(context_prompts_, prompt) - context_prompts_.begin());
    }
    const auto select = [&](Tensors& tensors) -> Status {
      for (auto& [name, tensor] : tensors) {
        if (tensor.rank() == 0 || tensor.shape()[0] != std::ssize(context_prompts_)) continue;
        FRIT_ASSIGN(tensor, TakeRows(tensor, 0, sources));
      }
      return OkStatus();
    };
    FRIT_TRY(select(context_));
    const auto is_on_device = [](const auto& entry) { return entry.second.device() != nullptr; };
    if (hoisted_ && (!decoder_.prelude_has_rows || std::ranges::any_of(*hoisted_, is_on_device))) hoisted_.reset();
    if (hoisted_) FRIT_TRY(select(*hoisted_));
    context_prompts_ = prompts;
    return OkStatus();
  }

  const Decoder& decoder_;
  const Decoder* first_;
  KvCache& cache_;
  ThreadPool& pool_;

  Tensor tokens_, mask_;
  Shape prompts_;                // The one that each row continues.
  std::vector<Tensor> carried_;  // By cache, for those that are in no store.
  Tensors context_;
  Shape context_prompts_;           // The same for the rows of the context.
  std::optional<Tensors> hoisted_;  // The prelude's outputs, and the context on a device.

  Request request_;
  Engine::Seat seat_;
};

}  // namespace

std::unique_ptr<Decoding> DecodeApart(const Decoder& decoder, const Decoder* first, Engine& engine, const Batch& batch,
                                      Growth growth, ThreadPool& pool) {
  return std::make_unique<PaddedDecoding>(decoder, first, engine, batch, growth, pool);
}

}  // namespace frit::generate
