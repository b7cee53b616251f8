#include "src/ops/op_def.h"

#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/strip.h"
#include "src/graph/attribute_tensor.h"
#include "src/ops/builder.h"

namespace frit {
namespace {

Parameter ParseParameter(std::string_view name, TypeRule type) {
  const bool variadic = absl::ConsumeSuffix(&name, "...");
  const bool optional = absl::ConsumeSuffix(&name, "?");
  return {.name = std::string(name), .type = type, .optional = optional, .variadic = variadic};
}

const Parameter* ParameterAt(const std::vector<Parameter>& parameters, size_t index) {
  if (index < parameters.size()) return &parameters[index];
  return !parameters.empty() && parameters.back().variadic ? &parameters.back() : nullptr;
}

}  // namespace

TypeRule SameAs(int input) {
  TypeRule rule(kAllTypes);
  rule.same_as = input;
  return rule;
}

OpDef& OpDef::Input(std::string_view name, TypeRule type) {
  inputs_.push_back(ParseParameter(name, type));
  return *this;
}

OpDef& OpDef::PlanInput(std::string_view name, TypeRule type) {
  Input(name, type).inputs_.back().read_at_plan_time = true;
  return *this;
}

OpDef& OpDef::Output(std::string_view name, TypeRule type) {
  outputs_.push_back(ParseParameter(name, type));
  return *this;
}

OpDef& OpDef::Attr(std::string_view name, Attribute default_value) {
  OptionalAttr(name, default_value.type()).attributes_.back().default_value = std::move(default_value);
  return *this;
}

OpDef& OpDef::OptionalAttr(std::string_view name, AttributeType type) {
  attributes_.push_back({.name = std::string(name), .type = type});
  return *this;
}

OpDef& OpDef::RequiredAttr(std::string_view name, AttributeType type) {
  OptionalAttr(name, type).attributes_.back().required = true;
  return *this;
}

OpDef& OpDef::Is(Trait trait) {
  traits_ |= 1U << static_cast<int>(trait);
  return *this;
}

OpDef& OpDef::Types(ShapeRule rule) {
  type_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::Shapes(ShapeRule rule) {
  shape_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::Decompose(Decomposition decomposition) {
  decomposition_ = decomposition;
  return *this;
}

OpDef& OpDef::BodyInputs(BodyRule rule) {
  body_rule_ = rule;
  return *this;
}

OpDef& OpDef::Before(int version, Upgrade upgrade) {
  const auto position = std::ranges::upper_bound(upgrades_, version, {}, &std::pair<int, Upgrade>::first);
  upgrades_.emplace(position, version, std::move(upgrade));
  return *this;
}

OpDef& OpDef::InputWasAttr(int version, int index, std::string name) {
  return Before(version, [this, index, name = std::move(name)](Builder& builder, NodeDraft& draft) -> Status {
    if (!draft.attributes.Has(name)) return OkStatus();
    FRIT_ASSIGN(Tensor tensor, ToTensor(*draft.attributes.Find(name)));
    draft.attributes.Erase(name);
    draft.inputs.resize(std::max<size_t>(draft.inputs.size(), index + 1));
    draft.inputs[index] = builder.Constant(std::move(tensor));
    if (const int like = input(index)->type.same_as; like >= 0 && draft.inputs[like] != nullptr) {
      draft.inputs[index] = builder.Cast(draft.inputs[index], draft.inputs[like]->dtype());
    }
    return OkStatus();
  });
}

OpDef& OpDef::Internal() {
  return Before(std::numeric_limits<int>::max(),
                [](Builder& /*builder*/, NodeDraft& /*draft*/) { return Invalid("only Frit makes such nodes"); });
}

std::string_view OpDef::short_name() const { return std::string_view(name_).substr(name_.rfind('.') + 1); }

const Parameter* OpDef::input(size_t index) const { return ParameterAt(inputs_, index); }

const Parameter* OpDef::output(size_t index) const { return ParameterAt(outputs_, index); }

// Node-based, so that definitions keep their addresses.
struct OpRegistry::Table {
  std::map<std::string, OpDef, std::less<>> definitions;
};

OpRegistry::OpRegistry(const OpRegistry* parent) : parent_(parent), table_(std::make_unique<Table>()) {}
OpRegistry::OpRegistry(OpRegistry&& other) noexcept = default;
OpRegistry::~OpRegistry() = default;

OpDef& OpRegistry::Define(std::string_view name) {
  OpDef& def = table_->definitions[std::string(name)] = OpDef();
  def.name_ = name;
  return def;
}

const OpDef* OpRegistry::Find(std::string_view name) const {
  if (const auto found = table_->definitions.find(name); found != table_->definitions.end()) return &found->second;
  return parent_ == nullptr ? nullptr : parent_->Find(name);
}

std::vector<const OpDef*> OpRegistry::All() const {
  std::vector<const OpDef*> all = parent_ == nullptr ? std::vector<const OpDef*>() : parent_->All();
  for (const auto& [name, def] : table_->definitions) all.push_back(&def);
  std::ranges::sort(all, {}, &OpDef::name);
  return all;
}

}  // namespace frit
