#include "src/generate/signature.h"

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
      "past_key_values.* needs an output present.*, a free batch and length, and other extents that are fixed");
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
  if (!past.has_shape() || past.rank() < 3 || past.rank() > 5) return misshapen();
  cache.shape.resize(past.rank());
  for (size_t axis = 0; axis < past.rank(); ++axis) {
    const Dim& extent = past.shape()[axis];
    if (axis == cache.batch_axis()) continue;
    if (extent.is_constant() == (axis == cache.length_axis())) return misshapen();
    if (extent.is_constant()) cache.shape[axis] = extent.value();
  }
  return cache;
}

}  // namespace

Shape Cache::ShapeFor(int64_t rows, int64_t length) const {
  Shape result = shape;
  result[batch_axis()] = rows;
  result[length_axis()] = length;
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
  for (const Cache& cache : signature->caches) note(cache.past, cache.length_axis(), Length::kPast);
  for (const std::string& name : signature->context) {
    if (IsCross(name) || name.starts_with("encoder")) note(name, IsCross(name) ? 2 : 1, Length::kEncoder);
  }
  return confused;
}

}  // namespace frit::generate
