#include "src/runtime/feeds.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace frit {
namespace {

std::string Signature(Span<const Port> ports) {
  if (ports.empty()) return "no inputs";
  return absl::StrJoin(ports, ", ", [](std::string* text, const Port& port) {
    absl::StrAppend(text, port.name, ": ", port.fact.ToString());
  });
}

std::string Describe(const Datum& datum) {
  if (datum.kind() == Kind::kTensor) return StrCat(datum.tensor().dtype(), ToString(datum.tensor().shape()));
  if (datum.kind() == Kind::kNone) return "none";
  if (datum.kind() == Kind::kMap) return StrCat("a map of ", datum.map_values().dtype());
  return datum.items().empty() ? "an empty sequence" : StrCat("a sequence of ", Describe(datum.items()[0]));
}

bool Fits(const Datum& datum, const Fact& fact) {
  if (datum.kind() != fact.kind) return fact.optional && datum.kind() == Kind::kNone;
  if (fact.dtype == kUndefined) return true;
  if (fact.kind == Kind::kMap) return datum.map_values().dtype() == fact.dtype;
  if (fact.kind == Kind::kSequence) {
    return std::ranges::all_of(datum.items(), [&](const Datum& item) { return item.tensor().dtype() == fact.dtype; });
  }
  const auto allows = [](const Dim& dim, int64_t extent) { return !dim.is_constant() || dim.value() == extent; };
  return datum.tensor().dtype() == fact.dtype &&
         (!fact.shape || fact.shape->empty() || std::ranges::equal(*fact.shape, datum.tensor().shape(), allows));
}

}  // namespace

std::string Mismatch(const Port& port, const Datum& input) {
  return StrCat("input '", port.name, "' is ", Describe(input), ", but the model expects ", port.fact.ToString());
}

StatusOr<std::vector<Datum>> BindFeeds(Span<const Port> ports, Span<const Feed> feeds) {
  std::vector<Datum> inputs(ports.size());
  size_t next = 0;
  for (const Feed& feed : feeds) {
    // Callers nearly always keep the model's order.
    const bool is_next = next < ports.size() && ports[next].name == feed.name;
    const size_t index = is_next ? next : std::ranges::find(ports, feed.name, &Port::name) - ports.begin();
    FRIT_REQUIRE(index < ports.size(), "the model has no input '", feed.name, "'; it expects ", Signature(ports));
    FRIT_REQUIRE(inputs[index].kind() == Kind::kNone, "input '", feed.name, "' is given twice");
    inputs[index] = *feed.datum;
    next = index + 1;
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    if (inputs[i].kind() == Kind::kNone && port.default_value.defined()) inputs[i] = port.default_value;
    FRIT_REQUIRE(inputs[i].kind() != Kind::kNone || port.fact.optional, "input '", port.name,
                 "' is missing; the model expects ", Signature(ports));
    FRIT_REQUIRE(Fits(inputs[i], port.fact), Mismatch(port, inputs[i]));
  }
  return inputs;
}

}  // namespace frit
