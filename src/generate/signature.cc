#include "src/generate/signature.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "src/base/hash_map.h"
#include "src/generate/network.h"

namespace frit::generate {
namespace {

Status Unrecognized(const Graph& graph, std::string_view problem) {
  const auto describe = [](std::string* text, const Value* input) {
    absl::StrAppend(text, input->name, ": ", input->fact.ToString());
  };
  return Invalid(
      "cannot generate with this model: ", problem, ". Its inputs are ", absl::StrJoin(graph.inputs(), ", ", describe),
      "; its outputs are ", absl::StrJoin(graph.output_names(), ", "),
      ". A decoder takes input_ids or decoder_input_ids and gives logits. For a cache, each input "
      "past_key_values.* needs an output present.*, a free batch, and other extents that are fixed but for its length");
}

// The first of `names` that is an input.
std::string Role(const Graph& graph, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (FindInput(graph, name) != nullptr) return std::string(name);
  }
  return "";
}

// Cross-attention's keys and values do not grow.
bool IsCross(std::string_view name) { return absl::StrContains(name, ".encoder.") || absl::StrContains(name, "cross"); }

StatusOr<Cache> ReadCache(const Graph& graph, const Value& past) {
  Cache cache = {past.name, PresentName(past.name), past.dtype()};
  if (FindOutput(graph, cache.present) == nullptr) {
    return Unrecognized(graph, StrCat("input '", cache.past, "' has no output '", cache.present, "'"));
  }
  const auto misshapen = [&] {
    return Unrecognized(graph, StrCat("input '", cache.past, "' is not shaped as a cache"));
  };
  if (!past.has_shape() || past.rank() < 2) return misshapen();
  Dims shape = past.shape();
  const Value& present = *FindOutput(graph, cache.present);
  const bool knows_present = present.has_shape() && present.rank() == past.rank();
  // Some exports leave the size of a head open, though the graph fixes it.
  if (!shape.back().is_constant() && knows_present) shape.back() = present.shape().back();
  std::vector<size_t> free_axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_constant()) free_axes.push_back(axis);
    cache.shape.push_back(shape[axis].is_constant() ? shape[axis].value() : 0);
  }

  if (shape.size() >= 3 && shape.size() <= 5 && !free_axes.empty() && free_axes.back() == cache.length_axis()) {
    cache.batch_axis = cache.is_stacked() ? 1 : 0;
    std::erase(free_axes, cache.batch_axis);
    return free_axes.size() == 1 ? StatusOr<Cache>(cache) : misshapen();
  }
  const auto may_equal = [](const Dim& a, const Dim& b) { return a.is_constant() ? a == b : !ProvablyDifferent(a, b); };
  if (free_axes.size() > 1 || (knows_present && !std::ranges::equal(shape, present.shape(), may_equal))) {
    return misshapen();
  }
  cache.is_state = true;
  cache.batch_axis = free_axes.empty() ? 0 : free_axes[0];
  return cache;
}

}  // namespace

Shape Cache::ShapeFor(int64_t rows, int64_t length) const {
  Shape result = shape;
  result[batch_axis] = rows;
  if (!is_state) result[length_axis()] = length;
  return result;
}

std::string PresentName(std::string_view input) {
  const bool is_past = absl::ConsumePrefix(&input, "past_key_values") || absl::ConsumePrefix(&input, "past");
  return is_past ? StrCat("present", input) : "";
}

StatusOr<Signature> Signature::Recognize(const Graph& decoder) {
  Signature signature = {
      .tokens = Role(decoder, {"decoder_input_ids", "input_ids"}),
      .positions = Role(decoder, {"decoder_position_ids", "position_ids"}),
      .cache_positions = Role(decoder, {"cache_position"}),
      .logits_to_keep = Role(decoder, {"logits_to_keep", "num_logits_to_keep"}),
      .logits = "logits",
  };
  // Beside decoder_input_ids, a plain attention_mask belongs to the encoder's input.
  signature.mask = Role(decoder, {"decoder_attention_mask", signature.tokens == "input_ids" ? "attention_mask" : ""});
  if (signature.tokens.empty()) return Unrecognized(decoder, "it takes no tokens");
  if (FindOutput(decoder, signature.logits) == nullptr) return Unrecognized(decoder, "it gives no logits");
  if (const Value* tokens = FindInput(decoder, signature.tokens);
      tokens->has_shape() && tokens->rank() > 0 && tokens->shape()[0].is_constant()) {
    signature.fixed_rows = tokens->shape()[0].value();
  }
  if (const Value* positions = FindInput(decoder, signature.positions);
      positions != nullptr && positions->has_shape() && positions->rank() == 3) {
    signature.position_axes = positions->shape()[0].is_constant() ? positions->shape()[0].value() : 3;
  }

  for (const Value* input : decoder.inputs()) {
    const std::string& name = input->name;
    if (name == signature.tokens || name == signature.mask || name == signature.positions ||
        name == signature.cache_positions || name == signature.logits_to_keep) {
      continue;
    }
    if (PresentName(name).empty() || IsCross(name)) {
      signature.context.push_back(name);
    } else {
      FRIT_ASSIGN(signature.caches.emplace_back(), ReadCache(decoder, *input));
    }
  }
  return signature;
}

Dim Substituted(const Dim& dim, const Substitution& substitution) {
  Dim a, b;
  const Dim::Form form = dim.Split(a, b);
  if (form == Dim::Form::kConstant || form == Dim::Form::kSymbol) {
    const auto found = std::ranges::find(substitution, dim, &std::pair<Dim, Dim>::first);
    return found != substitution.end() ? found->second : dim;
  }
  a = Substituted(a, substitution);
  b = Substituted(b, substitution);
  switch (form) {
    case Dim::Form::kAdd:
      return a + b;
    case Dim::Form::kMul:
      return a * b;
    case Dim::Form::kFloorDiv:
      return FloorDiv(a, b);
    case Dim::Form::kMin:
      return Min(a, b);
    case Dim::Form::kMax:
      return Max(a, b);
    default:
      return Broadcast(a, b);
  }
}

Substitution LoopLengths(const Graph& decoder, const Signature& signature, const Dim& past) {
  const Value* tokens = FindInput(decoder, signature.tokens);
  if (!tokens->has_shape() || tokens->rank() != 2) return {};
  const Dim& added = tokens->shape()[1];
  Substitution substitution;
  const auto note = [&](const std::string& name, size_t from_end, const Dim& length) {
    const Value* input = name.empty() ? nullptr : FindInput(decoder, name);
    if (input == nullptr || !input->has_shape() || input->rank() < from_end) return;
    const Dim& extent = input->shape().end()[-static_cast<int>(from_end)];
    if (extent.is_symbol() && extent != added && extent != past) substitution.emplace_back(extent, length);
  };
  note(signature.mask, 1, past + added);
  note(signature.positions, 1, added);
  for (const Cache& cache : signature.caches) {
    if (!cache.is_state) note(cache.past, 2, past);
  }
  return substitution;
}

bool ConfusesLengths(const Graph& decoder) {
  const StatusOr<Signature> signature = Signature::Recognize(decoder);
  if (!signature.ok()) return false;
  enum class Length : uint8_t { kNew, kPast, kTotal, kEncoder };
  HashMap<Dim, Length> meanings;
  bool confused = false;
  const auto note = [&](const std::string& name, size_t axis, Length length) {
    const Value* input = name.empty() ? nullptr : FindInput(decoder, name);
    if (input == nullptr || !input->has_shape() || axis >= input->rank() || input->shape()[axis].is_constant()) return;
    confused |= meanings.emplace(input->shape()[axis], length).first->second != length;
  };
  note(signature->tokens, 1, Length::kNew);
  note(signature->mask, 1, signature->caches.empty() ? Length::kNew : Length::kTotal);
  for (const Cache& cache : signature->caches) {
    if (!cache.is_state) note(cache.past, cache.length_axis(), Length::kPast);
  }
  for (const std::string& name : signature->context) {
    if (IsCross(name) || name.starts_with("encoder")) note(name, IsCross(name) ? 2 : 1, Length::kEncoder);
  }
  return confused;
}

}  // namespace frit::generate
