// ConvInteger, QLinearConv and frit.QuantizedConv with constant weights.

#include <algorithm>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/strided_copy.h"
#include "providers/cpu/quantized/conv_method.h"
#include "providers/cpu/quantized/integer_panels.h"
#include "src/graph/constants.h"
#include "src/ops/vision/quantized_conv.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

using namespace ops::quantized_conv;

// Where the operands are that all three operators have.
struct Positions {
  explicit Positions(const Node& node) {
    if (node.def().short_name() == "ConvInteger") weights = 1, image_zero = 2, weights_zero = 3;
  }

  size_t weights = kWeights, image_zero = kImageZero, weights_zero = kWeightsZero;
};

bool IsRectified(const Value* image, const Value* zero_point) {
  return (zero_point != nullptr ? ScalarOf(zero_point) : 0) == (image->dtype() == kInt8 ? -128 : 0);
}

// Works out the Requantization in each run, as scales and biases need not be constant.
class Requantizer {
 public:
  Requantizer(PrepareContext& context, int64_t filters)
      : attributes_(context.attributes()),
        dtype_(context.output(0).dtype),
        filters_(filters),
        scale_stride_(context.has_input(kWeightsScale) && context.input(kWeightsScale).count() > 1 ? 1 : 0),
        is_linear_conv_(context.node().def().short_name() == "QLinearConv"),
        arrays_(context.ReserveScratch(3 * (filters + kFilterSlack) * sizeof(float))) {}

  Requantization For(const RunContext& run, void* result) const {
    const int64_t size = filters_ + kFilterSlack;
    auto* addends = run.scratch<int32_t>(arrays_);
    float* scales = run.scratch<float>(arrays_) + size;
    float* shifts = scales + size;
    std::fill_n(addends, size, 0);
    std::fill_n(scales, 2 * size, 0);
    Requantization to = {dtype_, addends, scales, shifts, 1, {}, result, filters_};
    if (dtype_ == kInt32) return to;

    const float image_scale = *run.input<float>(kImageScale);
    const float result_scale = dtype_ == kFloat32 ? 1 : *run.input<float>(kResultScale);
    // QLinearConv adds its bias to the sums, and multiplies them once.
    const float early_scale = is_linear_conv_ ? result_scale : 1;
    const float late_scale = is_linear_conv_ ? 1 : result_scale;
    for (int64_t f = 0; f < filters_; ++f) {
      scales[f] = image_scale * run.input<float>(kWeightsScale)[f * scale_stride_] / early_scale;
    }
    if (run.input(kBias) != nullptr && is_linear_conv_) std::copy_n(run.input<int32_t>(kBias), filters_, addends);
    if (run.input(kBias) != nullptr && !is_linear_conv_) std::copy_n(run.input<float>(kBias), filters_, shifts);
    to.reciprocal = 1 / late_scale;
    to.rounding = Rounding::Of(dtype_, late_scale, run.input<uint8_t>(kResultZero), attributes_);
    return to;
  }

 private:
  const Attributes& attributes_;
  DataType dtype_;
  int64_t filters_, scale_stride_;
  bool is_linear_conv_;
  size_t arrays_;
};

using ImageStep = std::function<void(const RunContext&, const uint8_t* image, void* result)>;

// For constant folding and images of unknown rank, which the provider's rewrite does not reach.
Step WithChannelsFirst(ImageStep convolve, PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  const TensorSpec& y = context.output(0);
  const StridedCopy to_last(x.dtype, TransposeView(x.shape, ToChannelsLast(x.rank())));
  const Shape result = TransposeView(y.shape, ToChannelsLast(y.rank())).shape;
  const StridedCopy to_first(y.dtype, TransposeView(result, ToChannelsFirst(y.rank())));
  const size_t image = context.ReserveScratch(x.count());
  const size_t sums = context.ReserveScratch(y.count() * ElementSize(y.dtype));
  return [=, convolve = std::move(convolve)](const RunContext& run) {
    to_last.Run(run.input(0), run.scratch(image), run.pool());
    convolve(run, run.scratch<uint8_t>(image), run.scratch(sums));
    to_first.Run(run.scratch(sums), run.output(0), run.pool());
    return OkStatus();
  };
}

class IntegerConvKernel final : public Kernel {
 public:
  IntegerConvKernel(const Node& node, std::unique_ptr<IntegerConvMethod> method)
      : positions_(node), method_(std::move(method)) {}

  static bool Accepts(const Node& node) {
    const Positions positions(node);
    const Tensor* weights = node.input(positions.weights)->constant();
    const Value* zero_points = node.input(positions.weights_zero);
    const int64_t groups = node.attributes.GetInt("group");
    // The shape rule checks the rest, but has not run yet if the image's rank is unknown.
    return weights != nullptr && weights->count() > 0 && weights->rank() > 2 && weights->rank() <= 2 + kConvAxes &&
           groups > 0 && weights->shape()[0] % groups == 0 &&
           (zero_points == nullptr ||
            (zero_points->constant() != nullptr && FitsFilters(*zero_points->constant(), *weights)));
  }

  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node) {
    const Positions positions(node);
    const Tensor& weights = *node.input(positions.weights)->constant();
    const Shape& shape = weights.shape();
    const int64_t groups = node.attributes.GetInt("group");
    ByteFilters filters = {.dtype = weights.dtype(),
                           .levels = weights.data<uint8_t>(),
                           .groups = groups,
                           .filters = shape[0] / groups,
                           .channels = shape[1],
                           .taps = ElementCount(Spatial(shape)),
                           .zero_points = std::vector<int32_t>(shape[0], SignedLevel(0, weights.dtype())),
                           .image_is_rectified = IsRectified(node.input(0), node.input(positions.image_zero))};
    if (const Value* given = node.input(positions.weights_zero)) {
      const Span<const uint8_t> bytes = given->constant()->values<uint8_t>();
      for (int64_t f = 0; f < shape[0]; ++f)
        filters.zero_points[f] = SignedLevel(bytes[f % bytes.size()], filters.dtype);
    }
    const bool is_depthwise = groups > 1 && filters.filters == 1 && filters.channels == 1;
    FRIT_ASSIGN(auto method, (is_depthwise ? PackForDepthwise : PackForPatchProduct)(std::move(filters)));
    return std::make_unique<IntegerConvKernel>(node, std::move(method));
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const Shape& shape = context.input(positions_.weights).shape;
    ImageStep convolve = [step = method_->Prepare(BytePatches::Of(context, Spatial(shape)), context),
                          requantizer = Requantizer(context, shape[0]), dtype = context.input(0).dtype,
                          image_zero = positions_.image_zero](const RunContext& run, const uint8_t* image,
                                                              void* result) {
      const auto* zero_point = run.input<uint8_t>(image_zero);
      step({image, UnsignedLevel(zero_point != nullptr ? *zero_point : 0, dtype), requantizer.For(run, result)}, run);
    };
    if (!IsChannelsLast(context.node())) return WithChannelsFirst(std::move(convolve), context);
    return [convolve = std::move(convolve)](const RunContext& run) {
      convolve(run, run.input<uint8_t>(0), run.output(0));
      return OkStatus();
    };
  }

  bool HasPacked(size_t input) const override { return input == positions_.weights; }
  size_t packed_bytes() const override { return method_->packed_bytes(); }

 private:
  static bool FitsFilters(const Tensor& parameter, const Tensor& weights) {
    return parameter.count() == 1 || parameter.count() == weights.shape()[0];
  }

  Positions positions_;
  std::unique_ptr<IntegerConvMethod> method_;
};

}  // namespace

void AddIntegerConv(KernelTable& table) {
  for (const char* op : {"ConvInteger", "QLinearConv", "frit.QuantizedConv", "last.ConvInteger", "last.QLinearConv",
                         "last.QuantizedConv"}) {
    table.AddFactory(op, kInt8 | kUint8, IntegerConvKernel::Create).accepts = IntegerConvKernel::Accepts;
  }
}

}  // namespace frit::cpu
