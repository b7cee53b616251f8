#include "providers/cpu/quantized/run_on_levels.h"

#include <algorithm>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/conv_method.h"
#include "providers/cpu/quantized/level_ops.h"
#include "providers/cpu/quantized/lowered_chain.h"
#include "src/graph/constants.h"
#include "src/ops/vision/quantized_conv.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

namespace conv = ops::quantized_conv;

constexpr std::string_view kRule = "run_on_levels";
constexpr TypeSet kByteTypes = kInt8 | kUint8;
// Of an AveragePool that runs as a convolution, whose weights are written out.
constexpr int64_t kMostTaps = 256, kMostChannels = 1 << 14;

// The result of an elementwise node for each byte, by its own kernel. Its other operands are single constants.
StatusOr<Tensor> Tabulate(const Node& node, const Value* levels) {
  std::array<uint8_t, LevelTable::kSize> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  std::vector<TensorSpec> specs;
  std::vector<Tensor> constants;
  std::vector<void*> inputs;
  for (const Value* input : node.inputs()) {
    specs.push_back({input->dtype(), input == levels ? Shape{LevelTable::kSize} : Shape()});
    if (input != levels) {
      FRIT_ASSIGN(constants.emplace_back(), input->constant()->Clone());
    }
    inputs.push_back(input == levels ? bytes.data() : constants.back().mutable_data());
  }
  const TensorSpec result = {node.output()->dtype(), {LevelTable::kSize}};
  WeightStore no_weights;
  FRIT_ASSIGN(const std::unique_ptr<Kernel> kernel, Kernels().Compile(node, no_weights));
  PrepareContext context(node, specs, {&result, 1}, /*threads=*/1);
  FRIT_ASSIGN(const Step step, kernel->Prepare(context));
  FRIT_ASSIGN(Tensor scratch, Tensor::Allocate(kUint8, {static_cast<int64_t>(context.scratch_bytes())}));
  FRIT_ASSIGN(Tensor table, Tensor::Allocate(result.dtype, result.shape));
  void* output = table.mutable_data();
  ThreadPool pool(1);
  FRIT_TRY(step(RunContext(inputs, {&output, 1}, scratch.mutable_data(), pool, nullptr)));
  return table;
}

bool IsIdentity(const Tensor& table) {
  const Span<const uint8_t> entries = table.values<uint8_t>();
  return entries[0] == 0 && std::ranges::adjacent_find(entries, std::greater_equal()) == entries.end();
}

// Whether the axes along which the operand is repeated are one run.
bool RepeatsOnce(const Value* operand, const Value* result) {
  if (!operand->has_shape() || !result->has_shape() || operand->rank() > result->rank()) return false;
  const size_t missing = result->rank() - operand->rank();
  int runs = 0;
  bool was_repeated = false;
  for (size_t axis = 0; axis < result->rank(); ++axis) {
    if (result->shape()[axis] == 1) continue;
    const Dim extent = axis >= missing ? operand->shape()[axis - missing] : 1;
    const bool is_repeated = extent == 1;
    if (!is_repeated && extent != result->shape()[axis]) return false;
    if (is_repeated && !was_repeated) ++runs;
    was_repeated = is_repeated;
  }
  return runs <= 1;
}

class Rewriter {
 public:
  Rewriter(Graph& graph, Node& node, const Provider* provider)
      : b_(graph, &node, kRule), node_(node), provider_(provider) {}

  const Status& status() const { return b_.status(); }

  // What replaces the node's result, or null.
  Value* Rewrite() {
    if (node_.is("frit.QuantizedAdd")) return AddInEpilogue();
    if (node_.is("ReduceMean")) return Mean();
    if (node_.is("last.AveragePool")) return AveragePool();
    if (!node_.is("frit.Elementwise")) return nullptr;
    const LoweredChain chain(node_);
    for (const auto rule : {&Rewriter::Lookup, &Rewriter::ScaleInEpilogue, &Rewriter::Convert, &Rewriter::Arithmetic}) {
      if (Value* result = (this->*rule)(chain)) return result;
    }
    return nullptr;
  }

 private:
  Value* Build(std::string_view op, const Values& inputs, const Attributes& attributes = {}) {
    return b_.MultiOp(LevelOp(op), inputs, 1, attributes)[0];
  }

  // The node of this provider that computes the value for one reader alone.
  const Node* SoleSource(const Value* value) const {
    const Node* source = value != nullptr && value->only_user() != nullptr ? value->producer() : nullptr;
    return source != nullptr && (source->provider == nullptr || source->provider == provider_) ? source : nullptr;
  }

  // The same, if it is a convolution to levels whose epilogue has no residual yet.
  const Node* OpenConvolution(const Value* levels) const {
    const Node* source = SoleSource(levels);
    if (source == nullptr || !IsChannelsLast(*source) || source->input(kResidual) != nullptr) return nullptr;
    const std::string_view op = source->def().short_name();
    return op == "QLinearConv" || op == "QuantizedConv" ? source : nullptr;
  }

  // `source`, with more in its epilogue.
  Value* Extend(const Node& source, const Values& inputs, const Attributes& more, std::string_view absorbed) {
    Attributes attributes = source.attributes;
    for (const auto& [name, value] : more.entries()) attributes.Set(name, value);
    Value* result =
        Build(StrCat(IsChannelsLast(source) ? "last." : "", "fused.", source.def().short_name()), inputs, attributes);
    if (Node* fused = result->producer()) {
      fused->name = source.name;
      fused->absorbed = source.absorbed;
      fused->absorbed.push_back(absorbed);
    }
    return result;
  }

  Value* Lookup(const LoweredChain& chain) {
    Values varying = node_.inputs();
    std::erase_if(varying, [](const Value* input) { return ScalarOf(input).has_value(); });
    // Arithmetic on bytes is faster as it is.
    const auto is_wide = [](const Node* step) { return ElementSize(step->output()->dtype()) > 1; };
    const DataType dtype = node_.output()->dtype();
    if (varying.size() != 1 || !kByteTypes.contains(varying[0]->dtype()) || !kByteTypes.contains(dtype) ||
        !KeepsShape(varying[0]) || std::ranges::none_of(chain.body().nodes(), is_wide)) {
      return nullptr;
    }
    Value* x = varying[0];
    // A step may fail on a level that no run gives it.
    const StatusOr<Tensor> table = Tabulate(node_, x);
    if (!table.ok()) return nullptr;
    if (x->dtype() == dtype && IsIdentity(*table)) return x;
    const Node* source = x->dtype() == dtype ? OpenConvolution(x) : nullptr;
    if (source == nullptr || source->attributes.Has("table")) return Build("cpu.Lookup", {x}, {{"table", *table}});
    return Extend(*source, source->inputs(), {{"table", *table}}, "Lookup");
  }

  bool KeepsShape(const Value* operand) const {
    return SameShape(operand, node_.output()) || node_.inputs().size() == 1;
  }

  Value* AddInEpilogue() {
    using enum LevelArithmetic::Input;
    const DataType dtype = node_.output()->dtype();
    if (node_.input(kFirst)->dtype() != dtype || node_.input(kSecond)->dtype() != dtype) return nullptr;
    for (const auto& [own, other] : {std::pair{kFirst, kSecond}, {kSecond, kFirst}}) {
      const Node* source = OpenConvolution(node_.input(own));
      if (source == nullptr) continue;
      Values inputs = source->inputs();
      inputs.resize(kResidual);
      inputs.insert(inputs.end(),
                    {node_.input(other), node_.input(other + 1), node_.input(other + 2), nullptr, node_.input(own + 1),
                     node_.input(own + 2), node_.input(kResultScale), node_.input(kResultZero)});
      Attributes bounds;
      for (const auto& [name, value] : node_.attributes.entries()) bounds.Set(StrCat("sum_", name), value);
      return Extend(*source, inputs, bounds, "Add");
    }
    return nullptr;
  }

  // If the only reader of `value` is `op` of it and a number for each filter, moves it on and gives those numbers.
  Value* TakeStep(const LoweredChain& chain, const Value*& value, std::string_view op, const Value* sums) {
    const Node* step = value->only_user();
    if (step == nullptr || !step->is(op)) return nullptr;
    const Value* other = step->input(step->input(0) == value ? 1 : 0);
    Value* numbers = other->constant() != nullptr ? b_.Constant(*other->constant()) : chain.OperandOf(other);
    if (numbers == nullptr || !numbers->has_shape() || numbers->rank() > sums->rank()) return nullptr;
    const Dims& shape = numbers->shape();
    if (!shape.empty() && (std::any_of(shape.begin(), shape.end() - 1, [](const Dim& extent) { return extent != 1; }) ||
                           (shape.back() != 1 && shape.back() != sums->shape().back()))) {
      return nullptr;
    }
    value = step->output();
    return numbers;
  }

  // The steps that make real numbers of the sums of ConvInteger or MatMulInteger, and those that quantise them.
  Value* ScaleInEpilogue(const LoweredChain& chain) {
    for (const Value* value : chain.body().inputs()) {
      const Value* sums = chain.OperandOf(value);
      const Node* source = SoleSource(sums);
      if (source == nullptr || !sums->has_shape() ||
          !(source->is("last.ConvInteger") || (source->is("MatMulInteger") && MultipliesByFilters(*source)))) {
        continue;
      }
      Values inputs = source->inputs();
      inputs.resize(scaled::kResultScale);
      inputs[scaled::kAddends] = TakeStep(chain, value, "Add", sums);
      const Node* cast = value->only_user();
      if (cast == nullptr || !cast->is("Cast") || cast->output()->dtype() != kFloat32) continue;
      value = cast->output();
      inputs[scaled::kScales] = TakeStep(chain, value, "Mul", sums);
      if (inputs[scaled::kScales] == nullptr) continue;
      inputs[scaled::kShifts] = TakeStep(chain, value, "Add", sums);
      const std::optional<LoweredChain::Conversion> to = chain.AsQuantized();
      if (to && to->source == value) return Extend(*source, to->After(b_, inputs), to->bounds, "QuantizeLinear");
      return chain.BuildRest(b_, value, Extend(*source, inputs, {}, "Mul"));
    }
    return nullptr;
  }

  Value* Convert(const LoweredChain& chain) {
    if (const std::optional<LoweredChain::Conversion> from = chain.AsDequantized(chain.result())) {
      return Build("cpu.Dequantize", from->After(b_, {chain.OperandOf(from->source)}));
    }
    const std::optional<LoweredChain::Conversion> to = chain.AsQuantized();
    Value* real = to ? chain.OperandOf(to->source) : nullptr;
    if (real == nullptr) return nullptr;
    const Values inputs = to->After(b_, {real});
    const Node* source = OpenConvolution(real);
    if (source != nullptr && !source->attributes.Has("min") && !source->attributes.Has("max")) {
      Values extended = source->inputs();
      extended.resize(conv::kBias + 1);
      extended[conv::kResultScale] = inputs[1];
      extended[conv::kResultZero] = inputs[2];
      return Extend(*source, extended, to->bounds, "QuantizeLinear");
    }
    return to->bounds.entries().empty() ? Build("cpu.Quantize", inputs) : nullptr;
  }

  Value* Arithmetic(const LoweredChain& chain) {
    constexpr std::array<std::string_view, 3> kOperators = {"Add", "Sub", "Mul"};  // As LevelArithmetic has them.
    const std::optional<LoweredChain::Conversion> to = chain.AsQuantized();
    const Node* step = to ? to->source->producer() : nullptr;
    if (step == nullptr || std::ranges::count(kOperators, step->op()) == 0) return nullptr;
    std::optional<LoweredChain::Conversion> first = chain.AsDequantized(step->input(0));
    std::optional<LoweredChain::Conversion> second = chain.AsDequantized(step->input(1));
    if (!first || !second) return nullptr;
    const auto is_whole = [&](const auto& term) { return SameShape(chain.OperandOf(term->source), node_.output()); };
    if (!is_whole(first) && !step->is("Sub")) std::swap(first, second);
    if (!is_whole(first) || !RepeatsOnce(chain.OperandOf(second->source), node_.output())) return nullptr;
    Values inputs = first->After(b_, {chain.OperandOf(first->source)});
    inputs.push_back(chain.OperandOf(second->source));
    Attributes attributes = to->bounds;
    attributes.Set("operator", std::ranges::find(kOperators, step->op()) - kOperators.begin());
    Value* result = Build("cpu.QuantizedArithmetic", to->After(b_, second->After(b_, inputs)), attributes);
    if (Node* node = result->producer()) node->absorbed = {step->op()};
    return result;
  }

  Value* Mean() {
    const Node* x = node_.input(0)->ProducedBy("cpu.Dequantize");
    std::optional<Shape> axes = IntsOf(node_.input(1));
    if (x == nullptr || !node_.input(0)->has_shape() || !axes || axes->empty()) return nullptr;
    const auto rank = static_cast<int64_t>(node_.input(0)->rank());
    for (int64_t& axis : *axes) axis += axis < 0 ? rank : 0;
    std::ranges::sort(*axes);
    // The kernel's vectors lie along the axes after them.
    const auto is_gap = [](int64_t a, int64_t b) { return b != a + 1; };
    if (axes->front() < 0 || axes->back() + 1 >= rank || std::ranges::adjacent_find(*axes, is_gap) != axes->end())
      return nullptr;
    return Build("cpu.QuantizedMean", {x->input(0), b_.Ints(*axes), x->input(1), x->input(2)},
                 {{"keepdims", node_.attributes.GetInt("keepdims")}});
  }

  // A depthwise convolution by ones, if all windows have one divisor.
  Value* AveragePool() {
    const Node* x = node_.input(0)->ProducedBy("cpu.Dequantize");
    const Attributes& pool = node_.attributes;
    const Shape& kernel = pool.GetInts("kernel_shape");
    const bool pads = PadsToSame(pool) || std::ranges::max(IntsOr(pool, "pads", 1, 0)) > 0;
    if (x == nullptr || pool.GetBool("ceil_mode") || (pads && !pool.GetBool("count_include_pad"))) return nullptr;
    const Dim& channels = node_.input(0)->shape().back();
    if (!channels.is_constant() || channels.value() == 0 || channels.value() > kMostChannels ||
        kernel.size() > kConvAxes || std::ranges::max(kernel) > kMostTaps || ElementCount(kernel) > kMostTaps) {
      return nullptr;
    }
    Shape shape = {channels.value(), 1};
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    Attributes attributes = {{"group", channels.value()}};
    for (const char* name : {"auto_pad", "dilations", "pads", "strides"}) {
      if (const Attribute* value = pool.Find(name)) attributes.Set(name, *value);
    }
    Value* ones = b_.Constant(Tensor::Of<int8_t>(shape, std::vector<int8_t>(ElementCount(shape), 1)));
    Value* share = b_.Scalar(1 / static_cast<double>(ElementCount(kernel)), x->input(1));
    return b_.MultiOp(*ChannelsLastForm("QuantizedConv"), {x->input(0), x->input(1), x->input(2), ones, share}, 1,
                      attributes)[0];
  }

  Builder b_;
  const Node& node_;
  const Provider* provider_;
};

}  // namespace

Status RunOnLevels(Graph& graph, const Provider* provider, RewriteLog& log) {
  for (Node* node : graph.nodes()) {
    if (node->erased() || (node->provider != nullptr && node->provider != provider)) continue;
    Rewriter rewriter(graph, *node, provider);
    Value* result = rewriter.Rewrite();
    FRIT_TRY(rewriter.status());
    if (result == nullptr) continue;
    log.Applied(kRule, *node);
    Replace(graph, node, {result});
  }
  return OkStatus();
}

}  // namespace frit::cpu
