#include "src/generate/decoder.h"

#include <algorithm>

#include "src/generate/hoisting.h"
#include "src/passes/simplify.h"

namespace frit::generate {
namespace {

// Whether a decoder of this signature takes the output of an earlier step.
bool Reads(const Signature& signature, const std::string& output, bool as_context) {
  const auto takes = [&](const std::string& input) { return input == output || PresentName(input) == output; };
  return std::ranges::count(signature.caches, output, &Cache::present) > 0 ||
         (as_context && std::ranges::any_of(signature.context, takes));
}

// The first provider, if that is a device which runs the graph's attention.
const Provider* DeviceFor(const Graph& graph, const Providers& providers) {
  const Provider* first = providers.front().get();
  const auto runs_there = [&](const Node* node) { return !node->is("frit.Attention") || first->Supports(*node); };
  return first->has_own_memory() && std::ranges::all_of(graph.nodes(), runs_there) ? first : nullptr;
}

// Now that only attention reads the new keys and values, it can read them where they are projected. On a device each
// node that this saves is a launch.
Status ReadNewKeysInPlace(Graph& graph, const CompileContext& context) {
  SessionOptions options = {context.providers, context.threads};
  std::set<std::string, std::less<>>& disabled = options.passes.disabled;
  for (const std::string_view name : PassNames()) {
    if (name != "read_heads_in_place" && name != "pack_projections") disabled.emplace(name);
  }
  for (const std::string_view name : passes::SimplificationNames()) disabled.erase(std::string(name));
  return Optimize(graph, options, context.log);
}

// For a decoder whose stores are on a device.
Status KeepShapesSteady(Graph& graph, Decoder& decoder, const CompileContext& context) {
  const Signature& signature = decoder.signature;
  std::vector<std::string> growing = {signature.mask};
  for (const Store& store : decoder.stores) growing.push_back(signature.caches[store.cache].past);
  FRIT_ASSIGN(std::shared_ptr<Graph> lengths, HoistLengths(graph, signature, growing));
  decoder.per_key = PerKeyInputs(graph, lengths.get());
  if (lengths == nullptr) return OkStatus();
  const Providers host = {context.providers.back()};
  FRIT_ASSIGN(decoder.lengths, Network::Compile(std::move(lengths), {host, context.threads, context.log}));
  return OkStatus();
}

// What is the same in every step is copied to the device once.
void KeepContextOnDevice(Graph& graph, const Decoder& decoder, const Provider* device) {
  for (Value* input : graph.inputs()) {
    const bool is_context = std::ranges::count(decoder.signature.context, input->name) > 0 ||
                            (decoder.prelude && FindOutput(decoder.prelude->graph(), input->name) != nullptr);
    if (is_context && !input->uses().empty() && (kFloatTypes | kBool).contains(input->dtype())) input->device = device;
  }
}

}  // namespace

StatusOr<Decoder> Decoder::Compile(std::shared_ptr<Graph> graph, const Decoder* next, const CompileContext& context) {
  Decoder decoder;
  FRIT_ASSIGN(decoder.signature, Signature::Recognize(*graph));
  const Signature& signature = decoder.signature;
  decoder.position_limit = PositionLimit(*graph, signature);
  const Value* logits = FindOutput(*graph, signature.logits);
  if (logits->has_shape() && logits->rank() > 0 && logits->shape().back().is_constant()) {
    decoder.vocabulary = logits->shape().back().value();
  }

  CutOutputs(*graph, [&](const std::string& name) {
    return name != signature.logits && !Reads(next != nullptr ? next->signature : signature, name, next != nullptr);
  });
  FRIT_TRY(KeepLastPosition(*graph, signature));
  FRIT_TRY(ShareTiedEmbeddings(*graph, std::ranges::none_of(context.providers, &Provider::has_own_memory)));
  const Provider* device = DeviceFor(*graph, context.providers);
  if (next == nullptr) {
    FRIT_ASSIGN(std::shared_ptr<Graph> prelude, HoistContext(*graph, signature));
    if (prelude != nullptr) {
      FRIT_ASSIGN(decoder.prelude, Network::Compile(std::move(prelude), context));
    }
    FRIT_ASSIGN(decoder.stores, AppendInPlace(*graph, signature, device));
    if (device != nullptr && !decoder.stores.empty()) {
      FRIT_TRY(ReadNewKeysInPlace(*graph, context));
      FRIT_TRY(KeepShapesSteady(*graph, decoder, context));
    }
    KeepContextOnDevice(*graph, decoder, device);
  }
  if (device != nullptr) {
    FRIT_ASSIGN(decoder.chooses, ChooseOnDevice(*graph, signature, *device));
  }
  FRIT_ASSIGN(decoder.step, Network::Compile(std::move(graph), context));
  return decoder;
}

size_t Decoder::weight_bytes() const {
  return step.weight_bytes() + (prelude ? prelude->weight_bytes() : 0) + (lengths ? lengths->weight_bytes() : 0);
}

}  // namespace frit::generate
