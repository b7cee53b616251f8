// ConvInteger, QLinearConv and frit.QuantizedConv with constant weights, and a MatMulInteger that is like them.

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

// With more, a group fills a vector of a panel's columns.
constexpr int64_t kMostDepthwiseFilters = 7;

bool IsProduct(const Node& node) { return node.def().short_name() == "MatMulInteger"; }

// Where the operands are that all these operators have.
struct Positions {
  explicit Positions(const Node& node) {
    if (IsProduct(node) || node.def().short_name() == "ConvInteger") weights = 1, image_zero = 2, weights_zero = 3;
  }

  size_t weights = kWeights, image_zero = kImageZero, weights_zero = kWeightsZero;
};

bool IsRectified(const Value* image, const Value* zero_point) {
  return (zero_point != nullptr ? ScalarOf(zero_point) : 0) == (image->dtype() == kInt8 ? -128 : 0);
}

LevelMatrices MatricesOf(const Node& node, const Tensor& weights) {
  const Shape& shape = weights.shape();
  if (IsProduct(node)) {
    return {.dtype = weights.dtype(),
            .count = 1,
            .taps = 1,
            .channels = shape[0],
            .columns = shape[1],
            .channel_stride = shape[1],
            .column_stride = 1};
  }
  const int64_t groups = node.attributes.GetInt("group"), taps = ElementCount(Spatial(shape));
  // The shape rule may not have checked them yet.
  const Shape dilations = IntsOr(node.attributes, "dilations", 1, 1);
  const bool taps_adjoin = groups == 1 && (dilations.empty() || dilations.back() == 1);
  return {.dtype = weights.dtype(),
          .count = groups,
          .taps = taps,
          .channels = shape[1],
          .columns = shape[0] / groups,
          .tap_stride = 1,
          .channel_stride = taps,
          .column_stride = shape[1] * taps,
          .segments = taps_adjoin ? taps / shape.back() : taps};
}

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

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const TensorSpec& x = context.input(0);
    const Shape& shape = context.input(positions_.weights).shape;
    const bool is_product = IsProduct(context.node());
    const BytePatches patches = is_product ? BytePatches::OfRows(x.dtype, x.count() / shape[0], shape[0])
                                           : BytePatches::Of(context, Spatial(shape));
    ImageStep convolve = [step = method_->Prepare(patches, context),
                          requantizer = Requantizer(context, shape[is_product ? 1 : 0]), dtype = x.dtype,
                          image_zero = positions_.image_zero](const RunContext& run, const uint8_t* image,
                                                              void* result) {
      const auto* given = run.input<uint8_t>(image_zero);
      const auto zero_point = static_cast<uint8_t>(UnsignedLevel(given != nullptr ? *given : 0, dtype));
      step({image, zero_point, requantizer.For(run, result)}, run);
    };
    if (!is_product && !IsChannelsLast(context.node())) return WithChannelsFirst(std::move(convolve), context);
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

bool MultipliesByFilters(const Node& node) {
  const Positions positions(node);
  const Tensor* weights = node.input(positions.weights)->constant();
  const Value* left_zero = node.input(positions.image_zero);
  const Value* right_zero = node.input(positions.weights_zero);
  return weights != nullptr && weights->rank() == 2 && weights->count() > 0 &&
         (left_zero == nullptr || (left_zero->has_shape() && Product(left_zero->shape()) == 1)) &&
         (right_zero == nullptr || (right_zero->constant() != nullptr && right_zero->constant()->count() > 0));
}

StatusOr<std::unique_ptr<Kernel>> CreateIntegerConv(const Node& node, WeightStore& store) {
  const Positions positions(node);
  const Tensor& weights = *node.input(positions.weights)->constant();
  const Value* zero_points = node.input(positions.weights_zero);
  const ByteFilters filters = {.levels = weights,
                               .zero_points = zero_points != nullptr ? zero_points->constant() : nullptr,
                               .matrices = MatricesOf(node, weights),
                               .image_is_rectified = IsRectified(node.input(0), node.input(positions.image_zero))};
  const LevelMatrices& matrices = filters.matrices;
  const bool is_depthwise = matrices.count > 1 && matrices.channels == 1 && matrices.columns <= kMostDepthwiseFilters;
  FRIT_ASSIGN(auto method, (is_depthwise ? PackForDepthwise : PackForPatchProduct)(filters, store));
  return std::make_unique<IntegerConvKernel>(node, std::move(method));
}

void AddIntegerConv(KernelTable& table) {
  for (const char* op : {"ConvInteger", "QLinearConv", "frit.QuantizedConv", "last.ConvInteger", "last.QLinearConv",
                         "last.QuantizedConv"}) {
    table.AddFactory(op, kInt8 | kUint8, CreateIntegerConv).accepts = IntegerConvKernel::Accepts;
  }
  for (const char* op :
       {"last.fused.ConvInteger", "last.fused.QLinearConv", "last.fused.QuantizedConv", "fused.MatMulInteger"}) {
    table.AddFactory(op, kInt8 | kUint8, CreateIntegerConv);
  }
}

}  // namespace frit::cpu
