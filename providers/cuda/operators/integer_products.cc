// MatMulInteger, ConvInteger, QLinearConv and frit.QuantizedConv, which all become a batch of implicit GEMMs.

#include <algorithm>

#include "providers/cuda/operators/quantized.h"
#include "src/ops/vision/quantized_conv.h"
#include "src/ops/window.h"
#include "src/provider/channels_last.h"

namespace frit::cuda {
namespace {

namespace conv = ops::quantized_conv;
using Args = IntegerProductArgs;

// The inputs of MatMulInteger and ConvInteger.
enum IntegerInput : uint8_t { kLeft, kRight, kLeftZero, kRightZero };

// Channels times columns. Up to here, multiplying level by level costs less than a tile's padding.
constexpr int64_t kThinArea = 64;

// The kernels count rows, columns and positions in 32 bits, and go up to a tile past the end.
Status RequireCountable(std::initializer_list<int64_t> extents) {
  constexpr int64_t kLimit = INT32_MAX - 2 * Args::kTile;
  if (std::max(extents) <= kLimit) return OkStatus();
  return Unsupported("an extent of ", std::max(extents), " is beyond the ", kLimit,
                     " that int8 kernels take on CUDA; use a smaller batch, or the CPU");
}

Shape WithoutLast(Shape shape, size_t axes) {
  shape.resize(shape.size() - std::min(axes, shape.size()));
  return shape;
}

Shape ShapeOrScalar(const PrepareContext& context, size_t input) {
  return context.has_input(input) ? context.input(input).shape : Shape();
}

class MatMulKernel final : public IntegerKernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, const Device& device) {
    auto kernel = std::make_unique<MatMulKernel>();
    if (const size_t rank = node.input(kRight)->rank(); rank >= 2)
      FRIT_TRY(kernel->Pack(device, node, kRight, rank - 2));
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    FRIT_ASSIGN(const PlannedIntegerProduct product, Plan(context));
    return [product, this](const RunContext& run) {
      Args args = product.args;
      args.left.levels.data = run.input<uint8_t>(kLeft);
      args.left.levels.zero_point = run.input<uint8_t>(kLeftZero);
      args.right.levels.data = Weights(run, kRight);
      args.right.levels.zero_point = run.input<uint8_t>(kRightZero);
      args.result.data = run.output(0);
      return Launch(run, product.kernel, args.items, args);
    };
  }

 private:
  StatusOr<PlannedIntegerProduct> Plan(const PrepareContext& context) const {
    Shape left = context.input(kLeft).shape, right = context.input(kRight).shape;
    if (left.size() == 1) left.insert(left.begin(), 1);
    if (right.size() == 1) right.push_back(1);
    Shape left_zero = ShapeOrScalar(context, kLeftZero);
    if (left_zero.size() == 1) left_zero.push_back(1);  // A vector has one for each row.

    // Every operand as [batch..., rows, columns], with no step from row to row in the right factor.
    const size_t rank = std::max(left.size(), right.size());
    Shape result(context.output(0).shape.begin(), context.output(0).shape.begin() + rank - 2);
    result.insert(result.end(), {left[left.size() - 2], right.back()});
    std::array<Shape, Args::kStarts> strides = {BroadcastStrides(left, rank),
                                                BroadcastStrides(right, rank),
                                                Strides(result),
                                                BroadcastStrides(left_zero, rank),
                                                BroadcastStrides(ShapeOrScalar(context, kRightZero), rank),
                                                Shape(rank, 0)};
    strides[Args::kRight][rank - 2] = 0;
    Args args{.left = {.levels = {.type = ElementOf(context.input(kLeft).dtype)}},
              .right = MatrixFactor(context, kRight),
              .batch = MakeWalk<Args::kStarts>(WithoutLast(result, 1), strides)};
    args.right.zero_stride = strides[Args::kRightZero].back();

    // The walk has merged matrices that share their right factor into one tall matrix. Its last axis is the rows.
    int64_t rows = 1;
    if (Walk<Args::kStarts>& batch = args.batch; batch.rank > 0) {
      const int64_t* steps = batch.strides[batch.rank - 1];
      if (steps[Args::kRight] == 0 && steps[Args::kRightZero] == 0) {
        rows = batch.extents[--batch.rank];
        batch.count /= rows;
        args.left.line_stride = steps[Args::kLeft];
        args.left.zero_stride = steps[Args::kLeftZero];
        args.result_row_stride = steps[Args::kResult];
      }
    }
    return PlannedIntegerProduct::Of(args, rows, right.back(), left.back());
  }
};

// Where the operands are that all three convolutions have.
struct ConvInputs {
  explicit ConvInputs(const Node& node) {
    if (node.def().short_name() == "ConvInteger") weights = kRight, image_zero = kLeftZero, weights_zero = kRightZero;
  }

  size_t weights = conv::kWeights, image_zero = conv::kImageZero, weights_zero = conv::kWeightsZero;
};

Status SetAxes(Args& args, const Window& window) {
  Args::Axis* axis = args.axes + Args::kAxes - window.size();
  for (const WindowAxis& along : window) {
    const int64_t span = (along.output - 1) * along.stride + along.reach();
    FRIT_TRY(RequireCountable({along.input, along.pad_begin, along.stride, along.dilation, span}));
    *axis++ = {static_cast<int>(along.input),     static_cast<int>(along.output), static_cast<int>(along.kernel),
               static_cast<int>(along.pad_begin), static_cast<int>(along.stride), static_cast<int>(along.dilation)};
  }
  return OkStatus();
}

class ConvKernel final : public IntegerKernel {
 public:
  static bool Accepts(const Node& node) {
    return node.input(ConvInputs(node).weights)->constant() != nullptr && node.input(0)->rank() <= Args::kAxes + 2;
  }

  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, const Device& device) {
    auto kernel = std::make_unique<ConvKernel>(node);
    FRIT_TRY(kernel->Pack(device, node, kernel->inputs_.weights, 1));
    return kernel;
  }

  explicit ConvKernel(const Node& node) : inputs_(node) {}

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    FRIT_ASSIGN(const PlannedIntegerProduct product, Plan(context));
    return [product, this](const RunContext& run) {
      Args args = product.args;
      args.left.levels.data = run.input<uint8_t>(conv::kImage);
      args.left.levels.zero_point = run.input<uint8_t>(inputs_.image_zero);
      args.right.levels.data = Weights(run, inputs_.weights);
      args.right.levels.zero_point = run.input<uint8_t>(inputs_.weights_zero);
      args.result.data = run.output(0);
      if (args.result.type != Element::kInt32) {
        args.left.levels.scale = run.input<float>(conv::kImageScale);
        args.right.levels.scale = run.input<float>(conv::kWeightsScale);
        args.result.scale = run.input<float>(conv::kResultScale);
        args.result.zero_point = run.input<uint8_t>(conv::kResultZero);
        args.bias = run.input(conv::kBias);
      }
      return Launch(run, product.kernel, args.items, args);
    };
  }

 private:
  // Each group is a GEMM. With the channels first, so is each image.
  StatusOr<PlannedIntegerProduct> Plan(const PrepareContext& context) const {
    const Image x(context.node(), context.input(conv::kImage).shape), y(context.node(), context.output(0).shape);
    const TensorSpec& weights = context.input(inputs_.weights);
    const int64_t groups = context.attributes().GetInt("group");
    const int64_t channels = weights.shape[1], filters = y.channels / groups;
    const int64_t taps = ElementCount(Spatial(weights.shape));
    const int64_t pixels = ElementCount(x.extents), positions = ElementCount(y.extents);
    const bool last = x.channels_last;
    const auto is_per_filter = [&](size_t input) { return ElementCount(ShapeOrScalar(context, input)) > 1; };

    Args args{.left = {.levels = {.type = ElementOf(context.input(conv::kImage).dtype)},
                       .line_stride = pixels * x.channels,
                       .tap_stride = last ? x.channels : 1,
                       .channel_stride = last ? 1 : pixels},
              .right = {.levels = {.type = ElementOf(weights.dtype)},
                        .line_stride = taps * channels,
                        .tap_stride = channels,
                        .zero_stride = is_per_filter(inputs_.weights_zero) ? 1 : 0},
              .result = BoundedResult(context.output(0).dtype, context.attributes()),
              .has_integer_bias = context.node().def().short_name() == "QLinearConv",
              .has_scale_per_filter = is_per_filter(conv::kWeightsScale),
              .result_row_stride = last ? y.channels : 1,
              .result_column_stride = last ? 1 : positions};
    args.batch = MakeWalk<Args::kStarts>(
        {last ? 1 : x.batch, groups},
        {Shape{args.left.line_stride, channels * args.left.channel_stride}, Shape{0, filters * args.right.line_stride},
         Shape{positions * y.channels, filters * args.result_column_stride}, Shape{0, 0},
         Shape{0, filters * args.right.zero_stride}, Shape{0, filters}});
    FRIT_TRY(SetAxes(args, ResolveWindow(context.attributes(), x.extents, Spatial(weights.shape), y.extents)));
    return PlannedIntegerProduct::Of(args, (last ? x.batch : 1) * positions, filters, channels);
  }

  ConvInputs inputs_;
};

}  // namespace

Status IntegerKernel::Pack(const Device& device, const Node& node, size_t input, size_t axis) {
  const Tensor* weights = node.input(input)->constant();
  if (weights == nullptr || weights->count() == 0) return OkStatus();
  const Span<const int64_t> shape = weights->shape();
  const Shape flat = {ElementCount(shape.first(axis)), shape[axis], ElementCount(shape.subspan(axis + 1))};
  FRIT_ASSIGN(packed_[input], UploadTransposed(device, weights->Reshaped(flat), {0, 2, 1}));
  bytes_ += weights->bytes();
  return OkStatus();
}

Args::Factor IntegerKernel::MatrixFactor(const PrepareContext& context, size_t input) const {
  const TensorSpec& matrix = context.input(input);
  const Levels levels = {.type = ElementOf(matrix.dtype)};
  if (HasPacked(input)) return {.levels = levels, .line_stride = matrix.shape[matrix.rank() - 2]};
  return {.levels = levels, .line_stride = 1, .channel_stride = matrix.rank() > 1 ? matrix.shape.back() : 1};
}

const uint8_t* IntegerKernel::Weights(const RunContext& run, size_t input) const {
  return HasPacked(input) ? static_cast<const uint8_t*>(packed_.at(input).get()) : run.input<uint8_t>(input);
}

StatusOr<PlannedIntegerProduct> PlannedIntegerProduct::Of(Args args, int64_t rows, int64_t columns, int64_t channels) {
  const int64_t tap_vectors = CeilDiv(channels, kVectorBytes);
  int64_t depth_vectors = tap_vectors;
  for (const Args::Axis& axis : args.axes) depth_vectors *= axis.taps;
  FRIT_TRY(RequireCountable({rows, columns, channels, depth_vectors}));
  args.rows = static_cast<int>(rows);
  args.columns = static_cast<int>(columns);
  args.channels = static_cast<int>(channels);
  args.tap_vectors = static_cast<int>(tap_vectors);
  args.depth_vectors = static_cast<int>(depth_vectors);

  const auto plan = [&](const KernelFor<Args>& kernel, int64_t items) {
    args.items = args.batch.count * items;
    return PlannedIntegerProduct{args, kernel};
  };
  if (channels * columns <= kThinArea) return plan(IntegerThinKernel(), CeilDiv(rows, Args::kRowsPerThread) * columns);
  if (rows <= kFewRows) return plan(IntegerFewRowsKernel(), rows * columns);
  return plan(IntegerTilesKernel(), CeilDiv(rows, Args::kTile) * CeilDiv(columns, Args::kTile));
}

void AddIntegerProducts(KernelTable& table, const Device& device) {
  table.AddFactory("MatMulInteger", kAllTypes,
                   [&device](const Node& node) { return MatMulKernel::Create(node, device); });
  for (const char* op : {"ConvInteger", "QLinearConv", "frit.QuantizedConv", "last.ConvInteger", "last.QLinearConv",
                         "last.QuantizedConv"}) {
    table.AddFactory(op, kAllTypes, [&device](const Node& node) { return ConvKernel::Create(node, device); }).accepts =
        ConvKernel::Accepts;
  }
}

}  // namespace frit::cuda
