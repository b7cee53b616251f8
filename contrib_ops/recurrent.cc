#include "src/ops/signal/recurrent.h"

#include <array>
#include <limits>

#include "contrib_ops/families.h"
#include "contrib_ops/products.h"
#include "src/ops/choice.h"
#include "src/ops/shape_context.h"

// Two extensions of LSTM. Each takes its eight operands, and then some of its own.
namespace frit::contrib {
namespace {

enum LstmInput : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes, kOwnInputs };
enum AttentionInput : uint8_t {
  kQueryWeights = kOwnInputs,
  kKeyWeights,
  kScoreWeights,
  kMemory,
  kMemoryLengths,
  kOutputWeights
};

// Each scale and zero point serves a direction, or one column of it.
Status DynamicQuantizeLstmShapes(ShapeContext& context) {
  FRIT_TRY(LstmShapes(context, /*transposed=*/true));
  const Dims& weights = context.shape(kR);
  for (size_t input = kOwnInputs; input < context.input_count(); ++input) {
    FRIT_TRY(context.RequireShape(input, context.rank(input) == 2 ? Dims{weights[0], weights[2]} : Dims{weights[0]}));
  }
  return OkStatus();
}

// One direction of an AttnLSTM, as a Scan over time. An LSTM reads each input beside the last attention, and its state
// then queries the memory by Bahdanau's additive attention.
class AttentionDecoder {
 public:
  AttentionDecoder(Builder& b, const Node& node, int64_t direction) : b_(b), node_(node), direction_(direction) {}

  // Y, Y_h and Y_c, each with an axis for the one direction.
  StatusOr<Values> Build(Value* x, Value* lengths) {
    Value* batch = b_.Extent(x, 1);
    const auto initial = [&](LstmInput input) {
      return node_.input(input) != nullptr ? Own(input) : Zeros(b_, {b_.Ints({1}), batch, b_.Extent(Own(kR), 2)}, x);
    };
    Value* width = b_.Extent(node_.input(node_.input(kOutputWeights) != nullptr ? kOutputWeights : kMemory), 2);
    Value* active = b_.Op("Less", {b_.Unsqueeze(Positions(b_, b_.Extent(x, 0)), {1, 2}), b_.Unsqueeze(lengths, {1})});
    operands_ = {initial(kInitialH), initial(kInitialC), Zeros(b_, {b_.Ints({1}), batch, width}, x), x, active};
    FRIT_TRY(b_.status());

    body_->is_body = true;
    for (const Value* operand : operands_) {
      const size_t rank = body_->inputs().size() < kStates ? 3 : 2;
      Dims shape;
      for (size_t axis = 3 - rank; axis < 3; ++axis) shape.push_back(FirstConstant({KnownExtent(operand, axis)}));
      body_->AddInput("", Fact::OfTensor(operand->dtype(), shape));
    }
    const size_t own = operands_.size();
    FRIT_TRY(BuildStep());
    const Values results =
        b_.MultiOp("Scan", operands_, kStates + 1,
                   {{"body", body_}, {"num_scan_inputs", own - kStates}, {"captures", operands_.size() - own}});
    return Values{results[kStates], results[0], results[1]};
  }

 private:
  static constexpr int kStates = 3;

  // The direction's share of an input, which keeps its first axis.
  Value* Own(size_t input) {
    return node_.input(input) != nullptr ? b_.Slice(node_.input(input), 0, direction_, direction_ + 1) : nullptr;
  }

  Value* Capture(Value* outer) {
    if (outer == nullptr) return nullptr;
    operands_.push_back(outer);
    return body_->AddInput("", Fact::OfTensor(outer->dtype(), outer->fact.shape));
  }
  // Constants stay constants, so that kernels can pack them.
  Value* CaptureOwn(Builder& step, size_t input) {
    Value* whole = node_.input(input);
    if (whole == nullptr || whole->constant() == nullptr) return Capture(Own(input));
    return step.Slice(step.Constant(*whole->constant()), 0, direction_, direction_ + 1);
  }

  // The activations of this direction, and the parameters of all, which a second direction cannot take apart.
  StatusOr<Attributes> CellAttributes() const {
    Attributes attributes = AttributesFor(b_, "LSTM", node_);
    attributes.Erase("direction");
    if (direction_ == 0 || !attributes.Has("activations")) return attributes;
    if (attributes.Has("activation_alpha") || attributes.Has("activation_beta")) {
      return Unsupported("activation_alpha and activation_beta are supported in one direction only");
    }
    const std::vector<std::string>& names = node_.attributes.GetStrings("activations");
    FRIT_REQUIRE(names.size() == 6, "activations has ", names.size(), " names, but 6 are expected");
    attributes.Set("activations", std::vector<std::string>(names.begin() + 3, names.end()));
    return attributes;
  }

  // [1, batch, width], for a state of [1, batch, hidden].
  Value* Attend(Builder& step, Value* h) {
    Value* memory = node_.input(kMemory);
    Value* keys = Capture(b_.Op("MatMul", {memory, Own(kKeyWeights)}));  // [batch, positions, depth]
    Value* query = step.Transpose(step.Op("MatMul", {h, CaptureOwn(step, kQueryWeights)}), {1, 0, 2});
    Value* mixed = step.Op("Tanh", {step.Op("Add", {keys, query})});
    Value* scores = step.Op("MatMul", {mixed, step.Reshape(CaptureOwn(step, kScoreWeights), {-1})});
    if (Value* lengths = node_.input(kMemoryLengths)) {
      Value* real = b_.Op("Less", {Positions(b_, b_.Extent(memory, 1)), AsInt64(b_, lengths, {-1, 1})});
      scores = step.Op("Where", {Capture(real), scores, step.Scalar(-std::numeric_limits<double>::infinity(), h)});
    }
    Value* weights = step.Unsqueeze(step.Op("Softmax", {scores}), {1});
    Value* context = step.Transpose(step.Op("MatMul", {weights, Capture(memory)}), {1, 0, 2});
    if (node_.input(kOutputWeights) == nullptr) return context;
    return step.Op("MatMul", {Concat(step, {h, context}, 2), CaptureOwn(step, kOutputWeights)});
  }

  Status BuildStep() {
    FRIT_ASSIGN(const Attributes attributes, CellAttributes());
    Builder step(*body_);
    const Values given = body_->inputs();
    Value *h = given[0], *c = given[1], *attention = given[2], *x = given[3], *active = given[4];
    const Values cell =
        step.MultiOp("LSTM",
                     {Concat(step, {step.Unsqueeze(x, {0}), attention}, 2), CaptureOwn(step, kW), CaptureOwn(step, kR),
                      CaptureOwn(step, kB), nullptr, h, c, CaptureOwn(step, kPeepholes)},
                     3, attributes);
    Value* next_attention = Attend(step, cell[1]);
    body_->AddOutput("", step.Op("Where", {active, cell[1], h}));
    body_->AddOutput("", step.Op("Where", {active, cell[2], c}));
    body_->AddOutput("", next_attention);
    body_->AddOutput("", step.Op("Where", {active, cell[1], step.Scalar(0, h)}));
    return step.status();
  }

  Builder& b_;
  const Node& node_;
  int64_t direction_;
  std::shared_ptr<Graph> body_ = std::make_shared<Graph>(b_.graph().ops());
  Values operands_;  // Of the Scan: the states, the two scanned inputs, and then what the body captures.
};

StatusOr<Values> LowerAttnLstm(Builder& b, const Node& node) {
  FRIT_TRY(RequireChoice(node.attributes, "direction", {"forward", "reverse", "bidirectional"}));
  FRIT_REQUIRE(!node.attributes.GetBool("layout"), "layout must be 0");
  for (const size_t input : {size_t{kX}, size_t{kR}, size_t{kMemory}}) FRIT_TRY(InputRank(node, input, {3}).status());
  Value* x = node.input(kX);
  Value* lengths = node.input(kLengths) != nullptr ? b.Cast(node.input(kLengths), kInt64)
                                                   : b.Op("Expand", {b.Extent(x, 0), b.Extent(x, 1)});
  const std::string& direction = node.attributes.GetString("direction");
  std::array<Values, 3> parts;  // Of each output.
  for (int64_t index = 0; index < (direction == "bidirectional" ? 2 : 1); ++index) {
    const auto in_order = [&](Value* steps) {
      return direction == "reverse" || index == 1 ? b.Op("ReverseSequence", {steps, lengths}) : steps;
    };
    FRIT_ASSIGN(Values results, AttentionDecoder(b, node, index).Build(in_order(x), lengths));
    results[0] = b.Unsqueeze(in_order(b.Op("Squeeze", {results[0], b.Ints({1})})), {1});
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
  }
  return ResultsFor(node, {Concat(b, parts[0], 1), Concat(b, parts[1]), Concat(b, parts[2])});
}

}  // namespace

void DefineRecurrent(OpRegistry& ops) {
  // It quantises its state anew at every step, so the CPU has a kernel for it.
  DefineLstm(ops, "com.microsoft.DynamicQuantizeLSTM", kFloat32, kByteTypes)
      .Input("W_scale", kFloat32)
      .Input("W_zero_point", SameAs(kW))
      .Input("R_scale", kFloat32)
      .Input("R_zero_point", SameAs(kR))
      .Shapes(DynamicQuantizeLstmShapes);

  DefineLstm(ops, "com.microsoft.AttnLSTM", kFloat32 | kFloat64, SameAs(kX))
      .Input("QW", SameAs(kX))
      .Input("MW", SameAs(kX))
      .Input("V", SameAs(kX))
      .Input("M", SameAs(kX))
      .Input("memory_seq_lens?", kInt32)
      .Input("AW?", SameAs(kX))
      .Decompose(LowerAttnLstm);
}

}  // namespace frit::contrib
