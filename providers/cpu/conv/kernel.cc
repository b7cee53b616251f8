#include "providers/cpu/conv/kernel.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "providers/cpu/conv/method.h"
#include "providers/cpu/kernels/families.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

// Along one axis of a transposed convolution, the results whose index plus padding leaves the same remainder by the
// stride meet the same taps. They are an ordinary convolution with those taps, in reverse.
struct AxisPhase {
  int64_t remainder;
  Shape taps;
};

struct Phase {
  std::array<AxisPhase, kConvAxes> axes;
  std::vector<int64_t> taps;  // Into the flattened kernel.
  int64_t packed_offset = 0;
};

Shape WithLeadingOnes(Span<const int64_t> values) {
  Shape padded(kConvAxes - values.size(), 1);
  padded.insert(padded.end(), values.begin(), values.end());
  return padded;
}

// Where the windows of a transposed convolution lie side by side along a row, each pixel alone makes its own run of
// result pixels. A run is dense in memory, so it can count as one pixel with that many times the filters, which fills
// the vectors better and reads the image once. Returns the pixels in a run, or 1 for any other convolution.
int64_t RunOfPixels(const Node& node, const Shape& weights) {
  const Attributes& attributes = node.attributes;
  if (!node.is("last.ConvTranspose") || attributes.GetInt("group") != 1) return 1;
  const size_t rank = weights.size() - 2;
  const WindowAxis width = ReadWindow(attributes, rank).back();
  const bool abuts = width.stride == weights.back() && width.dilation == 1;
  const bool is_uncropped = width.pad_begin == 0 && width.pad_end == 0 &&
                            IntsOr(attributes, "output_padding", rank, 0).back() == 0 &&
                            IntsOr(attributes, "output_shape", 0, 0).empty();
  return abuts && is_uncropped ? width.stride : 1;
}

// All that follows from the weights' shape and the attributes, whatever the image.
class Filters {
 public:
  Filters(const Node& node, const Shape& shape, const Tensor* constant)
      : transposed_(node.is("last.ConvTranspose")), run_(RunOfPixels(node, shape)) {
    const size_t rank = shape.size() - 2;
    Shape kernel = WithLeadingOnes(Spatial(shape));
    Shape strides = WithLeadingOnes(IntsOr(node.attributes, "strides", rank, 1));
    kernel.back() /= run_;
    strides.back() /= run_;
    const Shape dilations = WithLeadingOnes(IntsOr(node.attributes, "dilations", rank, 1));
    const int64_t taps = ElementCount(kernel);
    view_.groups = node.attributes.GetInt("group");
    view_.filters = transposed_ ? run_ * shape[1] : shape[0] / view_.groups;
    view_.channels = transposed_ ? shape[0] / view_.groups : shape[1];
    view_.group_stride = view_.filters * view_.channels * taps;
    view_.filter_stride = transposed_ ? taps : view_.channels * taps;
    view_.channel_stride = transposed_ ? view_.filters * taps : taps;
    phases_.push_back({.taps = {0}});
    for (size_t axis = 0; axis < kConvAxes; ++axis) SplitPhases(axis, kernel[axis], strides[axis], dilations[axis]);

    const bool dense_3x3 = !transposed_ && rank == 2 && kernel == Shape{1, 3, 3} && view_.groups == 1 &&
                           ElementCount(strides) == 1 && ElementCount(dilations) == 1;
    if (view_.groups > 1 && view_.filters == 1 && view_.channels == 1) {
      method_ = DepthwiseMethod();
    } else {
      method_ =
          dense_3x3 && constant != nullptr && SuitWinograd(*constant) ? WinogradMethod() : ImplicitProductMethod();
    }
    for (Phase& phase : phases_) {
      phase.packed_offset = packed_size_;
      packed_size_ += method_.packed_size(View(nullptr, phase));
    }
  }

  size_t packed_bytes() const { return packed_size_ * sizeof(float); }

  int64_t run() const { return run_; }

  void Pack(const void* weights, float* packed) const {
    const std::vector<float> regrouped = run_ > 1 ? RunsAsFilters(weights) : std::vector<float>();
    if (run_ > 1) weights = regrouped.data();
    for (const Phase& phase : phases_) method_.pack(View(weights, phase), packed + phase.packed_offset);
  }

  // A step for each phase that has results, with the offset of its weights.
  std::vector<std::pair<ConvStep, int64_t>> Prepare(PrepareContext& context, const Shape& shape) const {
    const Image x(context.node(), context.input(0).shape);
    const Image y(context.node(), context.output(0).shape);
    Window window = (transposed_ ? ResolveTransposedWindow : ResolveWindow)(context.attributes(), x.extents,
                                                                            Spatial(shape), y.extents);
    window.insert(window.begin(), kConvAxes - window.size(), WindowAxis());
    if (run_ > 1) window.back() = {.input = window.back().input, .output = window.back().input};
    std::vector<std::pair<ConvStep, int64_t>> steps;
    for (const Phase& phase : phases_) {
      ConvProblem problem = {x.batch, view_.groups, view_.filters, view_.channels};
      for (size_t axis = 0; axis < kConvAxes; ++axis) {
        problem.window[axis] = window[axis];
        problem.placement[axis].extent = window[axis].output;
        if (transposed_) Untranspose(phase.axes[axis], problem.window[axis], problem.placement[axis]);
      }
      if (std::ranges::count(problem.window, 0, &WindowAxis::output) > 0) continue;
      steps.emplace_back(method_.prepare(problem, context), phase.packed_offset);
    }
    return steps;
  }

 private:
  FilterView View(const void* weights, const Phase& phase) const {
    FilterView view = view_;
    view.data = weights;
    view.taps = phase.taps;
    return view;
  }

  // From [channel, filter, row of taps, pixel of the run] to [channel, pixel of the run, filter, row of taps].
  std::vector<float> RunsAsFilters(const void* weights) const {
    std::vector<float> regrouped(view_.group_stride);
    const int64_t per_pixel = view_.channel_stride / run_;
    for (int64_t i = 0; i < view_.group_stride; ++i) {
      const int64_t within = i % view_.channel_stride;
      std::memcpy(&regrouped[i - within + within % run_ * per_pixel + within / run_],
                  static_cast<const std::byte*>(weights) + i * sizeof(float), sizeof(float));
    }
    return regrouped;
  }

  void SplitPhases(size_t axis, int64_t kernel, int64_t stride, int64_t dilation) {
    std::vector<AxisPhase> along(transposed_ ? stride : 1);
    for (int64_t i = 0; i < kernel; ++i) {
      const int64_t tap = transposed_ ? kernel - 1 - i : i;
      along[transposed_ ? tap * dilation % stride : 0].taps.push_back(tap);
    }
    std::vector<Phase> split;
    for (const Phase& phase : phases_) {
      for (int64_t remainder = 0; remainder < std::ssize(along); ++remainder) {
        Phase& part = split.emplace_back(Phase{.axes = phase.axes});
        part.axes[axis] = {remainder, along[remainder].taps};
        for (const int64_t outer : phase.taps) {
          for (const int64_t tap : along[remainder].taps) part.taps.push_back(outer * kernel + tap);
        }
      }
    }
    phases_ = std::move(split);
  }

  static void Untranspose(const AxisPhase& phase, WindowAxis& axis, ConvProblem::Placement& placement) {
    const int64_t stride = axis.stride;
    placement.step = stride;
    placement.first = ((phase.remainder - axis.pad_begin) % stride + stride) % stride;
    const int64_t last_tap = phase.taps.empty() ? 0 : phase.taps.front();
    axis = {.input = axis.input,
            .output = CeilDiv(axis.output - placement.first, stride),
            .kernel = std::ssize(phase.taps),
            .dilation = axis.dilation / std::gcd(axis.dilation, stride),
            .pad_begin = (last_tap * axis.dilation - placement.first - axis.pad_begin) / stride};
  }

  // The transforms cost in proportion to channels plus filters, and save in proportion to their product. They make the
  // weights 16/9 as large. Whole weights are left to the direct sum, which is exact on whole inputs.
  bool SuitWinograd(const Tensor& weights) const {
    const int64_t product = view_.channels * view_.filters;
    if (product < 16 * (view_.channels + view_.filters) || product > 640 * 640) return false;
    const FilterView view = View(weights.data(), phases_[0]);
    for (int64_t i = 0; i < weights.count(); ++i) {
      const float weight = view.At(0, 0, i / 9, i % 9);
      if (weight != std::trunc(weight)) return true;
    }
    return false;
  }

  bool transposed_;
  int64_t run_;  // See RunOfPixels.
  FilterView view_{};
  std::vector<Phase> phases_;
  ConvMethod method_{};
  int64_t packed_size_ = 0;
};

Epilogue EpilogueOf(const Attributes& attributes) {
  return {.activation = ActivationOf(attributes), .residual_first = attributes.GetBool("residual_first")};
}

// All but the weights.
ConvOperands OperandsOf(const RunContext& run, Epilogue epilogue) {
  epilogue.bias = run.input<float>(2);
  epilogue.residual = run.input<float>(kResidualInput);
  return {.image = run.input<float>(0), .result = run.output<float>(0), .epilogue = epilogue};
}

// With an empty image, each result is its bias. The operands' other extents may be vast, so they must shape nothing.
Step EmptySumsStep(PrepareContext& context) {
  const int64_t filters = context.output(0).shape.back();
  const ConvProblem pointwise = {
      .batch = context.output(0).count() / filters, .groups = 1, .filters = filters, .channels = 0};
  return [step = ImplicitProductMethod().prepare(pointwise, context),
          epilogue = EpilogueOf(context.attributes())](const RunContext& run) {
    step(OperandsOf(run, epilogue), run);
    return OkStatus();
  };
}

class ConvKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node) {
    auto kernel = std::make_unique<ConvKernel>();
    if (const Tensor* weights = node.input(1)->constant(); weights != nullptr && weights->count() > 0) {
      kernel->filters_ = std::make_shared<Filters>(node, weights->shape(), weights);
      FRIT_ASSIGN(kernel->packed_, AllocateHost(kernel->filters_->packed_bytes()));
      kernel->filters_->Pack(weights->data(), static_cast<float*>(kernel->packed_.get()));
    }
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    if (context.input(0).count() == 0) return EmptySumsStep(context);
    const Shape& shape = context.input(1).shape;
    const auto filters = filters_ ? filters_ : std::make_shared<Filters>(context.node(), shape, nullptr);
    const size_t scratch = filters_ ? 0 : context.ReserveScratch(filters->packed_bytes());
    const Epilogue epilogue = EpilogueOf(context.attributes());
    const int64_t pixel = context.output(0).shape.back();
    const size_t run_bias = filters->run() > 1 ? context.ReserveScratch(filters->run() * pixel * sizeof(float)) : 0;
    return [=, this, steps = filters->Prepare(context, shape)](const RunContext& run) {
      auto* packed = filters_ ? static_cast<float*>(packed_.get()) : run.scratch<float>(scratch);
      if (!filters_) filters->Pack(run.input(1), packed);
      ConvOperands operands = OperandsOf(run, epilogue);
      if (const float* bias = operands.epilogue.bias; bias != nullptr && filters->run() > 1) {
        for (int64_t i = 0; i < filters->run(); ++i) std::copy_n(bias, pixel, run.scratch<float>(run_bias) + i * pixel);
        operands.epilogue.bias = run.scratch<float>(run_bias);
      }
      for (const auto& [step, offset] : steps) {
        operands.packed = packed + offset;
        step(operands, run);
      }
      return OkStatus();
    };
  }

  bool HasPacked(size_t input) const override { return input == 1 && filters_; }
  size_t packed_bytes() const override { return filters_ ? filters_->packed_bytes() : 0; }

 private:
  std::shared_ptr<const Filters> filters_;  // Null if the weights are fed, or empty.
  Buffer packed_;
};

}  // namespace

bool HasChannelsLastKernel(const Node& convolution) {
  constexpr double kMostPhases = 4096;
  const Value* weights = convolution.input(1);
  if (weights->dtype() != kFloat32 || !weights->has_shape() || weights->rank() > kConvAxes + 2) return false;
  const Shape strides = IntsOr(convolution.attributes, "strides", 0, 1);
  return convolution.is("Conv") ||
         std::accumulate(strides.begin(), strides.end(), 1.0, std::multiplies()) <= kMostPhases;
}

void AddConv(KernelTable& table) {
  table.AddFactory("last.Conv", kFloat32, ConvKernel::Create);
  table.AddFactory("last.ConvTranspose", kFloat32, ConvKernel::Create);
}

}  // namespace frit::cpu
