#include "src/generate/decoder.h"

#include <algorithm>

#include "src/base/system/system.h"
#include "src/generate/hoisting.h"
#include "src/generate/shareable.h"
#include "src/passes/simplify.h"

namespace frit::generate {
namespace {

// Whether a decoder of this signature takes the output of an earlier step.
bool Reads(const Signature& signature, const std::string& output, bool as_context) {
  const auto takes = [&](const std::string& input) { return input == output || PresentName(input) == output; };
  return std::ranges::count(signature.caches, output, &Cache::present) > 0 ||
         (as_context && std::ranges::any_of(signature.context, takes));
}

bool RunsDecoders(const std::shared_ptr<const Provider>& provider) { return provider->capabilities().runs_decoders; }

// The provider in whose memory attention reads its keys; null for the host.
const Provider* MemoryOfAttention(const Graph& graph, const Providers& providers) {
  const Provider* first = providers.front().get();
  const auto runs_there = [&](const Node* node) { return !node->is("frit.Attention") || first->Supports(*node); };
  return RunsDecoders(providers.front()) && std::ranges::all_of(graph.nodes(), runs_there) ? first : nullptr;
}

// Now that only attention reads the new keys and values, it can read them where they are projected.
Status ReadNewKeysInPlace(Graph& graph, const DisabledPasses& by_caller, const CompileContext& context) {
  SessionOptions options = {context.providers, context.threads};
  DisabledPasses& disabled = options.passes.disabled;
  for (const std::string_view name : PassNames()) {
    if (name != "read_heads_in_place" && name != "pack_projections") disabled.emplace(name);
  }
  for (const std::string_view name : passes::SimplificationNames()) disabled.erase(std::string(name));
  disabled.insert(by_caller.begin(), by_caller.end());
  return Optimize(graph, options, context.log);
}

// `next` is the decoder that takes over after the first step, if that is another one.
StatusOr<Decoder> Recognize(Graph& graph, const Decoder* next) {
  Decoder decoder;
  FRIT_ASSIGN(decoder.signature, Signature::Recognize(graph));
  const Signature& signature = decoder.signature;
  decoder.position_limit = PositionLimit(graph, signature);
  const Value* logits = FindOutput(graph, signature.logits);
  if (logits->has_shape() && logits->rank() > 0 && logits->shape().back().is_constant()) {
    decoder.vocabulary = logits->shape().back().value();
  }
  CutOutputs(graph, [&](const std::string& name) {
    return name != signature.logits && !Reads(next != nullptr ? next->signature : signature, name, next != nullptr);
  });
  return decoder;
}

// What is the same in every step is computed, and copied to a device, once.
Status MoveContextOut(Graph& graph, Decoder& decoder, const Provider* device, const CompileContext& context) {
  const Signature& signature = decoder.signature;
  std::vector<std::string> inputs = signature.context;
  FRIT_ASSIGN(std::shared_ptr<Graph> prelude, HoistContext(graph, signature));
  if (prelude != nullptr) {
    const Value* tokens = FindInput(graph, signature.tokens);
    decoder.prelude_has_rows = std::ranges::all_of(prelude->outputs(), [&](const Value* output) {
      return tokens->has_shape() && tokens->rank() > 0 && output->has_shape() && output->rank() > 0 &&
             output->shape()[0].is_symbol() && output->shape()[0] == tokens->shape()[0];
    });
    std::ranges::copy(prelude->output_names(), std::back_inserter(inputs));
    FRIT_ASSIGN(decoder.prelude, Network::Compile(std::move(prelude), context));
  }
  FRIT_ASSIGN(decoder.groups_context, GroupContext(graph, signature, inputs));
  for (const std::string& name : inputs) {
    Value* input = FindInput(graph, name);
    if (!input->uses().empty() && (kFloatTypes | kBool).contains(input->dtype())) input->device = device;
  }
  return OkStatus();
}

Status MoveLengthsOut(Graph& graph, Decoder& decoder, const CompileContext& context) {
  const Signature& signature = decoder.signature;
  std::vector<std::string> growing = {signature.mask};
  for (const Store& store : decoder.stores) growing.push_back(signature.caches[store.cache].past);
  FRIT_ASSIGN(std::shared_ptr<Graph> lengths, HoistLengths(graph, signature, growing));
  if (lengths == nullptr) return OkStatus();
  decoder.per_key = PerKeyInputs(graph, *lengths);
  const Providers host = {context.providers.back()};
  FRIT_ASSIGN(decoder.lengths, Network::Compile(std::move(lengths), {host, context.threads, context.log}));
  return OkStatus();
}

Status NarrowOutputLayer(Graph& graph, const Decoder& decoder, const CompileContext& context) {
  FRIT_TRY((decoder.tokens_are_rows() ? KeepWantedRows : KeepLastPosition)(graph, decoder.signature));
  return ShareTiedEmbeddings(graph, std::ranges::none_of(context.providers, RunsDecoders));
}

StatusOr<Decoder> CompileStep(Decoder decoder, std::shared_ptr<Graph> graph, const CompileContext& context) {
  FRIT_ASSIGN(decoder.chooses, ChooseOnDevice(*graph, decoder.signature, *context.providers.front()));
  os::TrimHeap();  // Of the graphs that this one was made from, before weights come to lie beside them.
  FRIT_ASSIGN(decoder.step, Network::Compile(std::move(graph), context));
  return decoder;
}

}  // namespace

StatusOr<Decoder> Decoder::Compile(std::shared_ptr<Graph> graph, bool may_share, const DisabledPasses& disabled,
                                   const CompileContext& context) {
  FRIT_ASSIGN(Decoder decoder, Recognize(*graph, nullptr));
  const Provider* device = MemoryOfAttention(*graph, context.providers);
  FRIT_ASSIGN(decoder.stores, PageAttention(*graph, decoder.signature, device));
  if (auto shareable = may_share ? MakeShareable(*graph, decoder.signature, context.providers) : std::nullopt) {
    decoder.shares_steps = true;
    decoder.long_rope = shareable->long_rope;
    graph = std::move(shareable->graph);
  }
  if (!decoder.stores.empty()) FRIT_TRY(ReadNewKeysInPlace(*graph, disabled, context));
  FRIT_TRY(NarrowOutputLayer(*graph, decoder, context));
  if (!decoder.shares_steps) {
    FRIT_TRY(MoveContextOut(*graph, decoder, device, context));
    if (!decoder.stores.empty()) FRIT_TRY(MoveLengthsOut(*graph, decoder, context));
  }
  return CompileStep(std::move(decoder), std::move(graph), context);
}

StatusOr<Decoder> Decoder::CompileFirst(std::shared_ptr<Graph> graph, const Decoder& next,
                                        const CompileContext& context) {
  FRIT_ASSIGN(Decoder decoder, Recognize(*graph, &next));
  FRIT_TRY(NarrowOutputLayer(*graph, decoder, context));
  return CompileStep(std::move(decoder), std::move(graph), context);
}

Status Decoder::FeedPositions(const Tensor& positions, Tensors& feeds) const {
  if (signature.positions.empty()) return OkStatus();
  Tensor& fed = feeds[signature.positions] = positions;
  if (signature.position_axes == 0) return OkStatus();
  // Text has the same position on every axis.
  const Tensor stacked = positions.Reshaped({1, positions.shape()[0], positions.shape()[1]});
  FRIT_ASSIGN(fed, TakeRows(stacked, 0, Shape(signature.position_axes, 0)));
  return OkStatus();
}

Status Decoder::FeedQuestions(const Questions* questions, int64_t rows, Tensors& feeds) const {
  if (!chooses) return OkStatus();
  ChoiceRules rules = questions != nullptr ? questions->rules : ChoiceRules();
  rules.rows = rows;
  feeds[std::string(kRulesInput)] = rules.ToTensor();
  // Where the host must choose, the device gets one question without a row, which costs it nothing.
  const Question none;
  FRIT_ASSIGN(feeds[std::string(kQuestionsInput)],
              EncodeQuestions(questions != nullptr ? questions->each : Span<const Question>(&none, 1)));
  feeds[std::string(kLogitRowsInput)] = Tensor::Vector<int64_t>({questions != nullptr ? 0 : INT64_MAX});
  return OkStatus();
}

StatusOr<Tensor> Decoder::LogitsIn(const Tensors& outputs, int64_t rows) const {
  FRIT_ASSIGN(const Tensor logits, Find(outputs, signature.logits));
  FRIT_REQUIRE(logits.rank() >= 2 && logits.count() > 0 && logits.count() == rows * logits.shape().back(),
               "the last position's logits have shape ", ToString(logits.shape()), ", expected [", rows,
               ", 1, vocabulary]");
  FRIT_ASSIGN(const Tensor floats, logits.dtype() == kFloat32 ? logits : logits.To(kFloat32));
  return floats.Reshaped({rows, logits.shape().back()});
}

size_t Decoder::weight_bytes() const {
  return step.weight_bytes() + (prelude ? prelude->weight_bytes() : 0) + (lengths ? lengths->weight_bytes() : 0);
}

StatusOr<Answers> AnswersIn(const Tensors& outputs) {
  FRIT_ASSIGN(const Tensor candidates, Find(outputs, kCandidatesOutput));
  return DecodeAnswers(candidates);
}

}  // namespace frit::generate
