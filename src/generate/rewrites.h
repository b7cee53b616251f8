#pragma once

#include <optional>

#include "src/generate/signature.h"
#include "src/provider/provider.h"

// Changes to an optimised decoder that are right only inside a decoding loop.
namespace frit::generate {

// Makes the logits those of the last position, and computes no others where it can.
Status KeepLastPosition(Graph& graph, const Signature& signature);

// The inputs that AppendInPlace adds, besides the stores. They are frit.CachedAttention's.
inline constexpr std::string_view kSlotsInput = "frit.slots";
inline constexpr std::string_view kFilledInput = "frit.filled";

// The keys or the values of one attention, which the loop owns.
struct Store {
  const Value* input;
  size_t cache;  // The cache of the signature that it replaces,
  int64_t half;  // or this half of it if that is stacked.
};

// Turns each attention that reads Concat(past, new) into one that appends to a store. Of such a cache, the input is
// then read only for its shape, and the output is cut. The stores lie on `device`, or if that is null on the host.
StatusOr<std::vector<Store>> AppendInPlace(Graph& graph, const Signature& signature, const Provider* device);

// Where the output layer's weight repeats the embedding, makes both read one constant. On the host that is the weight,
// which is packed, and elsewhere the table.
Status ShareTiedEmbeddings(Graph& graph, bool on_host);

// The inputs that ChooseOnDevice adds: frit.ChooseTokens's, and how many rows of logits the host wants to see.
inline constexpr std::string_view kQuestionsInput = "frit.questions";
inline constexpr std::string_view kRulesInput = "frit.rules";
inline constexpr std::string_view kLogitRowsInput = "frit.logit_rows";
inline constexpr std::string_view kCandidatesOutput = "frit.candidates";

// Adds an output with the tokens that the device chooses, and cuts the logits to the wanted rows. Returns whether the
// device can choose.
StatusOr<bool> ChooseOnDevice(Graph& graph, const Signature& signature, const Provider& device);

// The rows of the table in which the decoder looks up its position ids, if it has one.
std::optional<int64_t> PositionLimit(const Graph& graph, const Signature& signature);

}  // namespace frit::generate
