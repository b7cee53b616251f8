#include "src/provider/region.h"

#include <algorithm>

#include "src/ops/opaque.h"
#include "src/ops/shape_context.h"

namespace frit {
namespace {

Status RegionTypes(ShapeContext& context) {
  const Values& outputs = BodyOfRegion(context.node())->outputs();
  for (size_t i = 0; i < context.output_count(); ++i) context.output(i) = outputs[i]->fact;
  return OkStatus();
}

bool Fits(const Tensor& tensor, const Fact& fact) {
  const auto fits = [](int64_t extent, const Dim& dim) { return !dim.is_constant() || dim.value() == extent; };
  return tensor.dtype() == fact.dtype && (!fact.shape || std::ranges::equal(tensor.shape(), *fact.shape, fits));
}

class CheckedKernel final : public Kernel {
 public:
  explicit CheckedKernel(const RegionBody& body) : body_(body) {}

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> operands, ThreadPool& pool) const override {
    std::vector<Tensor> inputs;
    inputs.reserve(operands.size());
    for (const Datum& operand : operands) inputs.push_back(operand.tensor());
    FRIT_ASSIGN(std::vector<Tensor> results, body_.compiled.kernel->Run(inputs, pool));
    // The passes have built on these facts.
    for (size_t i = 0; i < results.size(); ++i) {
      const Value& output = *body_.outputs()[i];
      if (Fits(results[i], output.fact)) continue;
      return absl::InternalError(StrCat(body_.provider.name(), " gave '", output.name, "' as ", results[i].dtype(),
                                        ToString(results[i].shape()), ", expected ", output.fact.ToString()));
    }
    return std::vector<Datum>(std::make_move_iterator(results.begin()), std::make_move_iterator(results.end()));
  }

  size_t packed_bytes() const override { return body_.compiled.weight_bytes; }

 private:
  const RegionBody& body_;
};

}  // namespace

RegionBody::RegionBody(const OpRegistry& ops, const ImportedGraph& claimed, const Provider& provider,
                       CompiledRegion compiled)
    : Graph(ops), provider(provider), compiled(std::move(compiled)) {
  HashMap<const ImportedValue*, Value*> values;
  const auto define = [&](const ImportedValue& imported, Value* value) {
    value->name = imported.name;
    value->fact = Fact::OfTensor(imported.fact.dtype, imported.fact.shape);
    values[&imported] = value;
  };
  for (const ImportedValue* input : claimed.inputs) define(*input, AddInput("", {}));
  for (const ImportedNode& imported : claimed.nodes) {
    const OpDef* def = operators_.Find(imported.qualified_op());
    if (def == nullptr) def = &DefineOpaque(operators_, imported.qualified_op());
    Values operands;
    for (const ImportedValue* operand : imported.operands()) operands.push_back(values[operand]);
    Node* node = AddNode(def->name(), *def, operands, return_node());
    node->name = imported.name;
    node->provider = &provider;
    for (const ImportedValue* output : imported.outputs) {
      if (output != nullptr) define(*output, AddResult(node));
    }
  }
  for (const ImportedValue* output : claimed.outputs) AddOutput(output->name, values[output]);
}

const OpDef& RegionOp() {
  static OpRegistry ops;
  static const OpDef& def = DefineOpaque(ops, "frit.Region").Types(RegionTypes);
  return def;
}

const RegionBody* BodyOfRegion(const Node& node) {
  return node.is("frit.Region") ? static_cast<const RegionBody*>(&node.attributes.GetGraph("body")) : nullptr;
}

bool RegionProvider::Supports(const Node& node) const {
  const RegionBody* body = BodyOfRegion(node);
  return body != nullptr && &body->provider == this;
}

StatusOr<std::unique_ptr<Kernel>> RegionProvider::Compile(const Node& node, WeightStore& /*weights*/) const {
  return std::make_unique<CheckedKernel>(*BodyOfRegion(node));
}

}  // namespace frit
