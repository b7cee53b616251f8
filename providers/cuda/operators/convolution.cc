#include <algorithm>

#include "providers/cuda/operators/planned_product.h"
#include "providers/cuda/operators/view_copy.h"
#include "src/ops/window.h"
#include "src/provider/channels_last.h"

namespace frit::cuda {
namespace {

constexpr size_t kMinSpatialRank = 2, kMaxSpatialRank = 3;

// Padding that the library cannot express is spelled out: the image passes through a frame in scratch memory.
struct Frame {
  size_t scratch;
  size_t cleared_bytes;  // Of the copy's target.
  ViewCopy copy;
};

// Fills in the call's geometry. Returns where the image starts in its frame, if it needs one.
std::optional<Shape> FitWindow(ConvolutionCall& call, const Window& window) {
  bool is_even = true;
  for (size_t n = 0; n < window.size(); ++n) {
    const WindowAxis& axis = window[n];
    const int64_t room = call.image[n + 2] + 2 * axis.pad_begin - axis.reach();
    is_even &= axis.pad_begin >= 0 && room >= 0 && room / axis.stride + 1 == call.features[n + 2];
    call.pads.push_back(axis.pad_begin);
    call.strides.push_back(axis.stride);
    call.dilations.push_back(axis.dilation);
  }
  if (is_even) return std::nullopt;
  Shape origin = {0, 0};
  for (size_t n = 0; n < window.size(); ++n) {
    call.image[n + 2] = (call.features[n + 2] - 1) * window[n].stride + window[n].reach();
    origin.push_back(std::exchange(call.pads[n], 0));
  }
  return origin;
}

void AddAxesOfOne(ConvolutionCall& call) {
  while (call.pads.size() < kMinSpatialRank) {
    for (Shape* shape : {&call.image, &call.weights, &call.features}) shape->insert(shape->begin() + 2, 1);
    for (Shape* steps : {&call.strides, &call.dilations}) steps->insert(steps->begin(), 1);
    call.pads.insert(call.pads.begin(), 0);
  }
}

Shape WithChannelsFirst(const Image& image) {
  Shape shape = {image.batch, image.channels};
  shape.insert(shape.end(), image.extents.begin(), image.extents.end());
  return shape;
}

// The parts of a step that follow the sums.
struct Ending {
  bool bias = false, residual = false;
  Function activation;
};

// What a library could do, given that it adds the residual before the activation.
Ending FusibleEnding(const PrepareContext& context, const ActivateArgs& rest) {
  const Operation activation = rest.activation.operation;
  return {.bias = context.has_input(2),
          .residual = context.has_input(kResidualInput) && (rest.residual_first || activation == Operation::kNone),
          .activation = rest.activation};
}

// The whole ending becomes the call's epilogue or none of it does, since one kernel finishes any part as fast as all.
bool CanBeEpilogue(const PrepareContext& context, const ConvolutionCall& call, const Ending& ending) {
  using enum Operation;
  const Operation activation = ending.activation.operation;
  // cuDNN's Silu must be compiled, and rounds otherwise than Frit's.
  const bool is_known =
      activation == kNone || activation == kRelu || activation == kClamp || (activation == kSilu && call.max_autotune);
  return is_known && call.channels_last && !call.transposed && ending.bias &&
         ending.residual == context.has_input(kResidualInput);
}

// With the channels last, one tap at every pixel is a matrix product. cuBLASLt has more epilogues, and is tuned.
std::optional<ProductCall> AsProduct(const ConvolutionCall& call, const Ending& ending) {
  const auto all = [](Span<const int64_t> values, int64_t value) {
    return std::ranges::all_of(values, [=](int64_t each) { return each == value; });
  };
  if (!call.channels_last || call.transposed || call.groups != 1 || !all(Spatial(call.weights), 1) ||
      !all(call.strides, 1) || !all(call.pads, 0)) {
    return std::nullopt;
  }
  const int64_t filters = call.weights[0], channels = call.weights[1];
  const Factor pixels = {{ElementCount(call.image) / channels, channels}};
  ProductCall product = PlanMatMul(pixels, {{filters, channels}, true}, call.dtype, call.dtype).call;
  product.tf32 = call.tf32;
  product.has_bias = ending.bias;
  product.has_c = ending.residual;
  return product;
}

// The library's share of a step.
struct Convolution {
  static StatusOr<Convolution> Plan(PrepareContext& context, const Device& device, const Ending& fusible) {
    const bool transposed = context.node().def().short_name() == "ConvTranspose";
    const Image operand(context.node(), context.input(0).shape);
    const TensorSpec x = {context.input(0).dtype, WithChannelsFirst(operand)};
    const Shape y = WithChannelsFirst({context.node(), context.output(0).shape});
    const auto as_stored = [&](Shape shape) {
      if (operand.channels_last) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
      return shape;
    };
    ConvolutionCall call{.dtype = x.dtype,
                         .image = transposed ? y : x.shape,
                         .weights = context.input(1).shape,
                         .features = transposed ? x.shape : y,
                         .groups = context.attributes().GetInt("group"),
                         .tf32 = UsesTf32(context.node()),
                         .transposed = transposed,
                         .channels_last = operand.channels_last,
                         .max_autotune = UsesMaxAutotune(context.node())};
    const Window window = (transposed ? ResolveTransposedWindow : ResolveWindow)(context.attributes(), Spatial(x.shape),
                                                                                 Spatial(call.weights), Spatial(y));
    std::optional<Frame> frame;
    if (std::optional<Shape> origin = FitWindow(call, window)) {
      if (transposed) std::ranges::transform(*origin, origin->begin(), std::negate());
      const Shape& target = transposed ? y : call.image;
      frame = {
          context.ReserveScratch(ElementCount(call.image) * ElementSize(x.dtype)),
          ElementCount(target) * ElementSize(x.dtype),
          CopyOverlap(x.dtype, as_stored(transposed ? call.image : x.shape), as_stored(target), as_stored(*origin))};
    }
    if (const std::optional<ProductCall> pointwise = AsProduct(call, fusible)) {
      auto product = device.PlanProduct(*pointwise);
      const Ending done = {.bias = fusible.bias, .residual = fusible.residual};
      if (product.ok()) return Convolution{PlannedProduct(context, *std::move(product)), frame, transposed, done};
      ++device.counters().cublaslt_refusals;
    }
    AddAxesOfOne(call);
    const Ending done = CanBeEpilogue(context, call, fusible) ? fusible : Ending();
    call.has_bias = done.bias;
    call.has_c = done.residual;
    call.activation = done.activation.operation;
    call.alpha = done.activation.alpha;
    call.beta = done.activation.beta;
    FRIT_ASSIGN(auto product, device.PlanConvolution(call));
    return Convolution{PlannedProduct(context, std::move(product)), frame, transposed, done};
  }

  void Run(const RunContext& run, ProductOperands operands) const {
    const auto copy = [&](const void* source, void* target) {
      Zero(run, target, frame->cleared_bytes);
      frame->copy.Run(run, source, target);
    };
    void* framed = frame ? run.scratch(frame->scratch) : nullptr;
    if (frame && !transposed) copy(std::exchange(operands.b, framed), framed);
    if (frame && transposed) operands.d = framed;
    product.Run(run, operands);
    if (frame && transposed) copy(framed, run.output(0));
  }

  PlannedProduct product;
  std::optional<Frame> frame;
  bool transposed;
  Ending done;
};

// [filters, channels, taps...] to [filters, taps..., channels].
StatusOr<Buffer> UploadChannelsLast(const Device& device, const Tensor& weights) {
  const Tensor flat =
      weights.Reshaped({weights.shape()[0], weights.shape()[1], ElementCount(Spatial(weights.shape()))});
  return UploadTransposed(device, flat, {0, 2, 1});
}

class ConvolutionKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, const Device& device) {
    auto kernel = std::make_unique<ConvolutionKernel>(device);
    if (IsChannelsLast(node)) {
      FRIT_ASSIGN(kernel->weights_, UploadChannelsLast(device, *node.input(1)->constant()));
      kernel->bytes_ = node.input(1)->constant()->bytes();
    }
    return kernel;
  }

  explicit ConvolutionKernel(const Device& device) : device_(device) {}

  bool HasPacked(size_t input) const override { return input == 1 && weights_ != nullptr; }
  size_t packed_bytes() const override { return bytes_; }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const TensorSpec& y = context.output(0);
    const Image image(context.node(), y.shape);
    const ActivateArgs rest{.type = ElementOf(y.dtype),
                            .residual_first = image.channels_last && context.attributes().GetBool("residual_first"),
                            .count = y.count(),
                            .columns = image.channels,
                            .inner = image.channels_last ? 1 : ElementCount(image.extents),
                            .activation = FunctionOf(ActivationOf(context.attributes()))};
    // An empty sum is zero, which needs no library.
    std::optional<Convolution> convolution;
    if (context.input(0).count() > 0) {
      FRIT_ASSIGN(convolution, Convolution::Plan(context, device_, FusibleEnding(context, rest)));
    }
    return [=, this](const RunContext& run) {
      ActivateArgs args = rest;
      args.bias = run.input(2);
      args.residual = run.input(kResidualInput);
      args.output = run.output(0);
      if (convolution) {
        const Ending& done = convolution->done;
        convolution->Run(run, {.a = weights_ != nullptr ? weights_.get() : run.input(1),
                               .b = run.input(0),
                               .c = done.residual ? std::exchange(args.residual, nullptr) : nullptr,
                               .bias = done.bias ? std::exchange(args.bias, nullptr) : nullptr,
                               .d = args.output});
        if (done.activation.operation != Operation::kNone) args.activation = {};
        args.input = args.output;
      }
      return LaunchActivate(run, args);
    };
  }

 private:
  const Device& device_;
  Buffer weights_;  // For the channels-last form.
  size_t bytes_ = 0;
};

}  // namespace

void AddConvolutions(KernelTable& table, const Device& device) {
  for (const char* op : {"Conv", "ConvTranspose", "last.Conv", "last.ConvTranspose"}) {
    table.AddFactory(op, kAllTypes, [&device](const Node& node) { return ConvolutionKernel::Create(node, device); })
        .accepts = [](const Node& node) { return node.input(0)->rank() <= kMaxSpatialRank + 2; };
  }
}

}  // namespace frit::cuda
