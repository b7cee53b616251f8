#include "src/generate/hoisting.h"

#include <algorithm>

#include "src/generate/network.h"
#include "src/ops/builder.h"
#include "src/ops/inline.h"
#include "src/ops/shape_context.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {
namespace {

// Where a value is computed: wherever it is needed, in the hoisted graph, or in the step. The last that applies wins.
enum class Home : uint8_t { kEither, kHoisted, kStep };

struct Division {
  absl::FunctionRef<Home(const Value&)> home_of_input;
  Dims shared_symbols;  // Either graph can evaluate these.
  Home home_of_other_symbols;

  bool IsShared(const Dim& dim) const { return dim.DependsOnlyOn(shared_symbols); }
};

Dims SymbolsOf(const Graph& graph, absl::FunctionRef<bool(const Value&)> counts) {
  Dims symbols;
  for (const Value* input : graph.inputs()) {
    if (input->has_shape() && counts(*input)) std::ranges::copy(input->shape(), std::back_inserter(symbols));
  }
  return symbols;
}

std::vector<Home> FindHomes(const Graph& graph, const Division& division) {
  std::vector<Home> homes(graph.value_count(), Home::kEither);
  for (const Value* input : graph.inputs()) homes[input->id()] = division.home_of_input(*input);
  const auto has_shared_shape = [&](const Value* value) {
    return value == nullptr || !value->has_shape() ||
           std::ranges::all_of(value->shape(), std::bind_front(&Division::IsShared, &division));
  };
  for (const Node* node : graph.nodes()) {
    Home home = node->def().is(Trait::kRandom) || node->def().is(Trait::kSelfSized) ? Home::kStep : Home::kEither;
    if (node->is("frit.Dims") &&
        !std::ranges::all_of(node->attributes.GetDims("dims"), std::bind_front(&Division::IsShared, &division))) {
      home = division.home_of_other_symbols;
    }
    for (const Value* input : node->inputs()) {
      if (input != nullptr) home = std::max(home, homes[input->id()]);
    }
    // A size may follow from elements, as that of a table of angles up to the last position does.
    if (home == Home::kEither && !std::ranges::all_of(node->outputs(), has_shared_shape)) {
      home = division.home_of_other_symbols;
    }
    for (const Value* output : node->outputs()) {
      if (output != nullptr) homes[output->id()] = home;
    }
  }
  return homes;
}

// The computed values of the hoisted graph that a step reads.
Values Frontier(const Graph& graph, const std::vector<Home>& homes) {
  const auto is_in_step = [&](const Use& use) {
    return use.node->is_return() || std::ranges::any_of(use.node->outputs(), [&](const Value* output) {
             return output != nullptr && homes[output->id()] == Home::kStep;
           });
  };
  Values frontier;
  for (const Node* node : graph.nodes()) {
    for (Value* output : node->outputs()) {
      if (output != nullptr && homes[output->id()] == Home::kHoisted &&
          std::ranges::any_of(output->uses(), is_in_step)) {
        frontier.push_back(output);
      }
    }
  }
  return frontier;
}

StatusOr<std::shared_ptr<Graph>> Hoist(Graph& graph, std::string_view prefix, const Division& division) {
  const Values frontier = Frontier(graph, FindHomes(graph, division));
  if (frontier.empty()) return nullptr;
  const size_t first = graph.outputs().size();
  for (Value* value : frontier) graph.AddOutput(StrCat(prefix, value->id()), value);

  // A copy of the whole decoder, of which only what leads to the frontier survives.
  std::shared_ptr<Graph> hoisted = EmptyLike(graph);
  Values inputs;
  for (const Value* input : graph.inputs()) inputs.push_back(hoisted->AddInput(input->name, input->fact));
  Builder builder(*hoisted);
  FRIT_ASSIGN(const Values outputs, Inline(builder, graph, inputs));
  for (size_t i = first; i < outputs.size(); ++i) hoisted->AddOutput(graph.output_names()[i], outputs[i]);
  EraseDeadNodes(*hoisted);

  CutOutputs(graph, [&](const std::string& name) { return FindOutput(*hoisted, name) != nullptr; });
  for (size_t i = 0; i < frontier.size(); ++i) {
    graph.ReplaceUses(frontier[i], graph.AddInput(hoisted->output_names()[i], frontier[i]->fact));
  }
  EraseDeadNodes(graph);
  return hoisted;
}

}  // namespace

StatusOr<std::shared_ptr<Graph>> HoistContext(Graph& graph, const Signature& signature) {
  const auto is_context = [&](const Value& input) { return std::ranges::count(signature.context, input.name) > 0; };
  const auto home = [&](const Value& input) { return is_context(input) ? Home::kHoisted : Home::kStep; };
  return Hoist(graph, "frit.context.", {home, SymbolsOf(graph, is_context), Home::kStep});
}

StatusOr<std::shared_ptr<Graph>> HoistLengths(Graph& graph, const Signature& signature,
                                              Span<const std::string> growing) {
  const auto is_steady = [&](const Value& input) { return std::ranges::count(growing, input.name) == 0; };
  const auto home = [&](const Value& input) {
    const bool is_position = input.name == signature.positions || input.name == signature.cache_positions;
    return is_position ? Home::kEither : is_steady(input) ? Home::kStep : Home::kHoisted;
  };
  const Division division = {home, SymbolsOf(graph, is_steady), Home::kHoisted};
  const size_t first = graph.inputs().size();
  FRIT_ASSIGN(std::shared_ptr<Graph> lengths, Hoist(graph, "frit.lengths.", division));

  // No fact may name the length any more, lest a later rewrite have the step evaluate it.
  const auto forget = [&](std::optional<Dims>& dims) {
    for (size_t i = 0; dims && i < dims->size(); ++i) {
      if (!division.IsShared((*dims)[i])) (*dims)[i] = Dim::Unknown();
    }
  };
  for (Value* input : absl::MakeConstSpan(graph.inputs()).subspan(first)) {
    forget(input->fact.shape);
    forget(input->fact.elements);
  }
  // A graph cannot lose an input, so a scalar takes its place.
  for (Value* input : graph.inputs()) {
    if (is_steady(*input) || !input->uses().empty()) continue;
    input->name = StrCat("frit.unused.", input->id());
    input->fact = Fact::OfTensor(kBool, Dims());
  }
  for (Node* node : graph.nodes()) FRIT_TRY(Annotate(Infer(*node), node->Describe()));
  return lengths;
}

std::vector<std::string> PerKeyInputs(const Graph& graph, const Graph& lengths) {
  const auto is_per_key = [](const Use& use) {
    return use.node->is("frit.PagedAttention") && (use.index == kBias || use.index == kMask);
  };
  std::vector<std::string> names;
  for (const Node* node : graph.nodes()) {
    if (!node->is("frit.PagedAttention")) continue;
    for (const Value* operand : {node->input(kBias), node->input(kMask)}) {
      if (operand == nullptr || std::ranges::count(names, operand->name) > 0) continue;
      const bool is_hoisted =
          operand == FindInput(graph, operand->name) && FindOutput(lengths, operand->name) != nullptr;
      if (is_hoisted && std::ranges::all_of(operand->uses(), is_per_key)) names.push_back(operand->name);
    }
  }
  return names;
}

}  // namespace frit::generate
