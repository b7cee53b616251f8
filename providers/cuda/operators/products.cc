#include <algorithm>

#include "providers/cuda/activation.h"
#include "providers/cuda/operators/planned_product.h"

namespace frit::cuda {
namespace {

// The inputs of frit.Linear. The plain products have the first two.
enum ProductInput : uint8_t { kLeft, kRight, kAddedBias, kResidual };

// activation(alpha * left . right + bias) + residual
struct Request {
  Factor left, right;
  float alpha = 1;
  Function activation;
  const void* packed_right = nullptr;  // Stands in for that input.

  const void* RightOf(const RunContext& run) const {
    return packed_right != nullptr ? packed_right : run.input(kRight);
  }
};

// The library's share of a step.
struct Multiplication {
  // Gives the library as much of the epilogue as it has an algorithm for.
  static StatusOr<Multiplication> Plan(PrepareContext& context, const Device& device, const Request& request) {
    ProductPlan plan = PlanMatMul(request.left, request.right, context.input(kLeft).dtype, context.output(0).dtype);
    ProductCall& call = plan.call;
    call.alpha = request.alpha;
    call.tf32 = UsesTf32(context.node());
    const ProductCall bare = call;

    // The library's bias is reported to give wrong results where half factors have a float32 result.
    if (call.dtype == call.result_dtype || !context.has_input(kAddedBias)) {
      const Operation activation = request.activation.operation;
      call.has_bias = context.has_input(kAddedBias);
      // The library adds c before the activation. Its GELU is the tanh form, at an accuracy that it does not state.
      call.has_c = context.has_input(kResidual) && activation == Operation::kNone;
      if (activation == Operation::kGeluTanh && call.dtype != kFloat32) call.activation = activation;
    }
    auto product = device.PlanProduct(call);
    if (absl::IsUnimplemented(product.status())) {
      ++device.counters().cublaslt_refusals;
      call = bare;
      product = device.PlanProduct(call);
    }
    FRIT_TRY(product.status());
    return Multiplication{std::move(plan), PlannedProduct(context, *std::move(product))};
  }

  void Run(const RunContext& run, const void* right) const {
    for (const ProductPlan::Offsets& offsets : plan.offsets) {
      product.Run(run, {.a = static_cast<const std::byte*>(right) + offsets.a,
                        .b = run.input<std::byte>(kLeft) + offsets.b,
                        .c = plan.call.has_c ? run.input(kResidual) : nullptr,
                        .bias = plan.call.has_bias ? run.input(kAddedBias) : nullptr,
                        .d = run.output<std::byte>(0) + offsets.d});
    }
  }

  ProductPlan plan;
  PlannedProduct product;
};

StatusOr<Step> PrepareProduct(PrepareContext& context, const Device& device, const Request& request) {
  const TensorSpec& result = context.output(0);
  // An empty sum is zero, which needs no library.
  std::optional<Multiplication> multiplication;
  if (context.input(kLeft).count() > 0) {
    FRIT_ASSIGN(multiplication, Multiplication::Plan(context, device, request));
  }
  const ProductCall done = multiplication ? multiplication->plan.call : ProductCall();
  const ActivateArgs rest{.type = ElementOf(result.dtype),
                          .count = result.count(),
                          .columns = context.has_input(kAddedBias) ? result.shape.back() : result.count(),
                          .activation = done.activation == Operation::kNone ? request.activation : Function()};

  return [=](const RunContext& run) {
    ActivateArgs args = rest;
    args.output = run.output(0);
    if (!done.has_bias) args.bias = run.input(kAddedBias);
    if (!done.has_c) args.residual = run.input(kResidual);
    if (multiplication) {
      multiplication->Run(run, request.RightOf(run));
      args.input = args.output;
    }
    return LaunchActivate(run, args);
  };
}

StatusOr<Request> DescribeMatMul(const PrepareContext& context) {
  Request request{{context.input(kLeft).shape}, {context.input(kRight).shape}};
  if (request.left.shape.size() == 1) request.left.shape.insert(request.left.shape.begin(), 1);
  if (request.right.shape.size() == 1) request.right.shape.push_back(1);
  return request;
}

StatusOr<Request> DescribeTransposedMatMul(const PrepareContext& context) {
  const Attributes& attributes = context.attributes();
  if (attributes.GetBool("wide_result")) return Unsupported("on a GPU, only frit.Linear has a wide result");
  return Request{{context.input(kLeft).shape, attributes.GetBool("transpose_a")},
                 {context.input(kRight).shape, attributes.GetBool("transpose_b")},
                 attributes.GetFloat("alpha")};
}

StatusOr<Operation> ActivationNamed(std::string_view name) {
  constexpr std::pair<std::string_view, Operation> kNames[] = {
      {"", Operation::kNone},          {"relu", Operation::kRelu},
      {"gelu", Operation::kGelu},      {"gelu_tanh", Operation::kGeluTanh},
      {"silu", Operation::kSilu},      {"tanh", Operation::kTanh},
      {"sigmoid", Operation::kSigmoid}};
  for (const auto& [known, activation] : kNames) {
    if (name == known) return activation;
  }
  return Unsupported("activation '", name, "' does not run on CUDA");
}

// `otherwise` serves if the factors turn out not to start at whole vectors.
//
// A launch takes as long as several megabytes of weights. So Linears of one input that follow each other, such as the
// projections of an attention, share one.
Step PrepareFewRows(const PrepareContext& context, const Request& request, bool may_join, const Step& otherwise) {
  const FewRowsDenseArgs none{.rows = request.left.shape[0], .depth = request.left.shape[1], .may_join = may_join};
  const FewRowsDenseArgs::Linear planned{.result_type = ElementOf(context.output(0).dtype),
                                         .activation = request.activation,
                                         .columns = request.right.shape[0]};
  return [=, kernel = FewRowsDenseKernel(ElementOf(context.input(kLeft).dtype))](const RunContext& run) {
    if (AddressAlignment(run.input(kLeft), request.RightOf(run)) < kVectorBytes) return otherwise(run);
    const auto takes_this = [&](const FewRowsDenseArgs& last) {
      return none.may_join && last.may_join && last.count < FewRowsDenseArgs::kMaxLinears &&
             last.input == run.input(kLeft) && last.rows == none.rows && last.depth == none.depth;
    };
    FewRowsDenseArgs args = CommandsOf(run).Retract(kernel, takes_this).value_or(none);
    args.input = run.input(kLeft);
    args.items += planned.columns;
    FewRowsDenseArgs::Linear& linear = args.linears[args.count++] = planned;
    linear.weights = request.RightOf(run);
    linear.bias = run.input(kAddedBias);
    linear.residual = run.input(kResidual);
    linear.output = run.output(0);
    return Launch(run, kernel, args.items, args);
  };
}

// Holds a weight of its own as [columns, depth]. The kernel for few rows needs that, and so do the library's fastest.
class LinearKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, const Device& device) {
    auto kernel = std::make_unique<LinearKernel>(device);
    const Value* weight = node.input(kRight);
    if (weight->dtype() != node.input(kLeft)->dtype()) return Unsupported("on a GPU, the factors must have one type");
    if (weight->constant() != nullptr && weight->only_user() != nullptr && !node.attributes.GetBool("transposed")) {
      FRIT_ASSIGN(kernel->weight_, UploadTransposed(device, *weight->constant(), {1, 0}));
      kernel->bytes_ = weight->constant()->bytes();
    }
    kernel->rest_is_constant_ =
        std::all_of(node.inputs().begin() + kRight, node.inputs().end(),
                    [](const Value* input) { return input == nullptr || input->constant() != nullptr; });
    return kernel;
  }

  explicit LinearKernel(const Device& device) : device_(device) {}

  bool HasPacked(size_t input) const override { return input == kRight && weight_ != nullptr; }
  size_t packed_bytes() const override { return bytes_; }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const Attributes& attributes = context.attributes();
    const Span<const int64_t> x = context.input(kLeft).shape;
    const Shape& weight = context.input(kRight).shape;
    FRIT_ASSIGN(const Operation activation, ActivationNamed(attributes.GetString("activation")));
    const Request request{.left = {{ElementCount(x.first(x.size() - 1)), x.back()}},
                          .right = weight_ != nullptr ? Factor{{weight[1], weight[0]}, true}
                                                      : Factor{weight, attributes.GetBool("transposed")},
                          .activation = {activation, attributes.GetFloat("alpha")},
                          .packed_right = weight_.get()};
    const bool has_few_rows = request.left.shape[0] <= kFewRows && request.right.transposed &&
                              AlignmentOf(x.back() * ElementSize(context.input(kLeft).dtype)) == kVectorBytes;
    FRIT_ASSIGN(const Step general, PrepareProduct(context, device_, request));
    return has_few_rows ? PrepareFewRows(context, request, rest_is_constant_, general) : general;
  }

 private:
  const Device& device_;
  Buffer weight_;
  size_t bytes_ = 0;
  bool rest_is_constant_ = false;  // Every input but the first.
};

}  // namespace

Status LaunchActivate(const RunContext& run, const ActivateArgs& args) {
  const bool adds = args.bias != nullptr || args.residual != nullptr;
  if (args.input == args.output && !adds && args.activation.operation == Operation::kNone) return OkStatus();
  const auto [kernel, items] = PlanActivate(args);
  return Launch(run, kernel, items, args);
}

void AddProducts(KernelTable& table, const Device& device) {
  const auto add = [&](std::string_view op, StatusOr<Request> (*describe)(const PrepareContext&)) {
    table.Add(op, kAllTypes, [&device, describe](PrepareContext& context) -> StatusOr<Step> {
      FRIT_ASSIGN(const Request request, describe(context));
      return PrepareProduct(context, device, request);
    });
  };
  add("MatMul", DescribeMatMul);
  add("frit.TransposedMatMul", DescribeTransposedMatMul);
  table.AddFactory("frit.Linear", kAllTypes,
                   [&device](const Node& node) { return LinearKernel::Create(node, device); });
}

}  // namespace frit::cuda
