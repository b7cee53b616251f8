#pragma once

#include <optional>

#include "src/generate/signature.h"
#include "src/provider/provider.h"

// Changes to an optimised decoder that are right only inside a decoding loop.
namespace frit::generate {

// Makes the logits those of the last position, and computes no others where it can.
Status KeepLastPosition(Graph& graph, const Signature& signature);

// The same for a decoder whose rows are tokens: its logits are those of the rows that this new input lists.
inline constexpr std::string_view kWantedRowsInput = "frit.wanted_rows";
Status KeepWantedRows(Graph& graph, const Signature& signature);

// A hidden key of this score weighs nothing, so it makes no difference whether the score is replaced or added to.
inline constexpr float kNegligibleScore = -1e4F;

// The input that PageAttention adds, besides the stores.
inline constexpr std::string_view kSpansInput = "frit.spans";

// The blocks of one attention's keys, or of its values.
struct Store {
  std::string input;
  DataType dtype;
  int64_t heads, size;
  const Provider* device;  // Null for the host.
  size_t cache;            // The cache of the signature that it replaces,
  int64_t half;            // or this half of it if that is stacked.
};

// Turns each attention that reads Concat(past, new) into a frit.PagedAttention on stores. Such a cache's output is cut.
// Its input is left with no heads, and so with no elements: it only tells the length of the past.
StatusOr<std::vector<Store>> PageAttention(Graph& graph, const Signature& signature, const Provider* device);

// Lets neighbouring rows share one row of the context, if only cross-attention reads that, and returns whether it did.
// The rows must then be a multiple of the context's. `context` names its inputs.
StatusOr<bool> GroupContext(Graph& graph, const Signature& signature, Span<const std::string> context);

// Where the output layer's weight repeats the embedding, makes both read one constant. On the host that is the weight,
// which is packed, and elsewhere the table.
Status ShareTiedEmbeddings(Graph& graph, bool on_host);

// The inputs that ChooseOnDevice adds: frit.ChooseTokens's, and how many rows of logits the host wants to see.
inline constexpr std::string_view kQuestionsInput = "frit.questions";
inline constexpr std::string_view kRulesInput = "frit.rules";
inline constexpr std::string_view kLogitRowsInput = "frit.logit_rows";
inline constexpr std::string_view kCandidatesOutput = "frit.candidates";

// Adds an output with the tokens that the provider chooses, and cuts the logits to the wanted rows. Returns whether the
// provider can choose.
StatusOr<bool> ChooseOnDevice(Graph& graph, const Signature& signature, const Provider& provider);

// The rows of the table in which the decoder looks up its position ids, if it has one.
std::optional<int64_t> PositionLimit(const Graph& graph, const Signature& signature);

}  // namespace frit::generate
