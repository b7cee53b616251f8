#include "providers/cpu/conv/kernel.h"

#include <algorithm>
#include <numeric>

#include "providers/cpu/conv/method.h"
#include "providers/cpu/conv/overlap_add.h"
#include "providers/cpu/kernels/families.h"
#include "src/ops/vision/conv.h"
#include "src/provider/channels_last.h"
#include "src/provider/weight_store.h"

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

// All that follows from the weights' shape and the attributes, whatever the image.
class Filters {
 public:
  Filters(const Node& node, const Shape& shape, bool is_constant)
      : transposed_(node.is("last.ConvTranspose")),
        adds_frames_(transposed_ && SuitsOverlapAdd(node.attributes, shape)),
        run_(adds_frames_  ? ElementCount(Spatial(shape))
             : transposed_ ? RunOfPixels(node.attributes, shape)
                           : 1) {
    const size_t rank = shape.size() - 2;
    Shape kernel = WithLeadingOnes(Spatial(shape));
    Shape strides = WithLeadingOnes(IntsOr(node.attributes, "strides", rank, 1));
    if (adds_frames_) {
      kernel = strides = Shape(kConvAxes, 1);
    } else {
      kernel.back() /= run_;
      strides.back() /= run_;
    }
    const Shape dilations = WithLeadingOnes(IntsOr(node.attributes, "dilations", rank, 1));
    const int64_t taps = ElementCount(kernel);
    view_.groups = node.attributes.GetInt("group");
    view_.filters = transposed_ ? run_ * shape[1] : shape[0] / view_.groups;
    view_.channels = transposed_ ? shape[0] / view_.groups : shape[1];
    view_.group_stride = view_.filters * view_.channels * taps;
    view_.run = run_;
    view_.filter_stride = transposed_ ? run_ * taps : view_.channels * taps;
    view_.channel_stride = transposed_ ? view_.filters * taps : taps;
    phases_.push_back({.taps = {0}});
    for (size_t axis = 0; axis < kConvAxes; ++axis) SplitPhases(axis, kernel[axis], strides[axis], dilations[axis]);
    for (Phase& phase : phases_) {
      for (int64_t& tap : phase.taps) tap *= run_;
    }

    const bool dense_3x3 = !transposed_ && rank == 2 && kernel == Shape{1, 3, 3} && view_.groups == 1 &&
                           ElementCount(strides) == 1 && ElementCount(dilations) == 1;
    const char* order = "panels";
    if (view_.groups > 1 && view_.filters == 1 && view_.channels == 1) {
      method_ = DepthwiseMethod();
      order = "depthwise";
    } else if (node.attributes.Has(kExactSums)) {
      method_ = ImplicitProductMethod();
    } else if (dense_3x3 && is_constant && SuitSmallPoints(*node.input(0))) {
      method_ = WinogradMethod();
      order = "points";
    } else {
      method_ = CheapestMethod();
    }
    format_ = StrCat(node.op(), " ", order, " ", ToString(shape), " ", view_.groups, " ", run_, " ", ToString(strides),
                     " ", ToString(dilations));
    for (Phase& phase : phases_) {
      phase.packed_offset = packed_size_;
      packed_size_ += method_.packed_size(View(nullptr, phase));
    }
  }

  size_t packed_bytes() const { return packed_size_ * sizeof(float); }

  // How often the bias repeats among the filters.
  int64_t bias_copies() const { return adds_frames_ ? 1 : run_; }

  StatusOr<Tensor> Pack(const Tensor& weights, WeightStore& store) const {
    return store.Pack({&weights}, format_, [&]() -> StatusOr<Tensor> {
      FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kFloat32, {packed_size_}));
      auto* floats = packed.mutable_data<float>();
      for (const Phase& phase : phases_) {
        // A method may leave a gap at its end, and equal weights must give equal bytes.
        const int64_t end = phase.packed_offset + method_.packed_size(View(nullptr, phase));
        std::fill(floats + std::max(end - int64_t{kAlignment / sizeof(float)}, phase.packed_offset), floats + end,
                  0.0F);
        method_.pack(View(weights.data(), phase), floats + phase.packed_offset);
      }
      return packed;
    });
  }

  // For weights that are computed.
  void Pack(const void* weights, float* packed, ThreadPool& pool) const {
    constexpr int64_t kFilters = 64;  // Whole panels, on any processor.
    const int64_t parts = view_.groups == 1 && run_ == 1 ? CeilDiv(view_.filters, kFilters) : 1;
    const int64_t tasks = std::ssize(phases_) * parts;
    pool.ForRanges(tasks, 4 * packed_bytes() / tasks, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t task = begin; task < end; ++task) {
        const Phase& phase = phases_[task / parts];
        const FilterView view = View(weights, phase);
        const int64_t first = task % parts * kFilters;
        method_.pack(parts == 1 ? view : view.Part(first, std::min(kFilters, view.filters - first)),
                     packed + phase.packed_offset + (first == 0 ? 0 : method_.packed_size(view.Part(0, first))));
      }
    });
  }

  // A step for each phase that has results, with the offset of its weights.
  std::vector<std::pair<ConvStep, int64_t>> Prepare(PrepareContext& context, const Shape& shape) const {
    const Image x(context.node(), context.input(0).shape);
    const Image y(context.node(), context.output(0).shape);
    Window window = (transposed_ ? ResolveTransposedWindow : ResolveWindow)(context.attributes(), x.extents,
                                                                            Spatial(shape), y.extents);
    window.insert(window.begin(), kConvAxes - window.size(), WindowAxis());
    if (adds_frames_) {
      const ConvProblem problem = {x.batch, 1, y.channels, x.channels, {window[0], window[1], window[2]}};
      return {{OverlapAddStep(problem, context), 0}};
    }
    WindowAxis& width = window.back();
    for (int64_t* pixels : {&width.output, &width.kernel, &width.stride, &width.pad_begin}) *pixels /= run_;
    std::vector<std::pair<ConvStep, int64_t>> steps;
    uint64_t scratch_end = context.scratch_bytes();
    for (const Phase& phase : phases_) {
      ConvProblem problem = {x.batch, view_.groups, view_.filters, view_.channels};
      for (size_t axis = 0; axis < kConvAxes; ++axis) {
        problem.window[axis] = window[axis];
        problem.placement[axis].extent = window[axis].output;
        if (transposed_) Untranspose(phase.axes[axis], problem.window[axis], problem.placement[axis]);
      }
      if (std::ranges::count(problem.window, 0, &WindowAxis::output) > 0) continue;
      // Phases run in turn, so they share their scratch memory.
      PrepareContext own = context;
      steps.emplace_back(method_.prepare(problem, own), phase.packed_offset);
      scratch_end = std::max(scratch_end, own.scratch_bytes());
    }
    context.ReserveScratch(scratch_end - context.scratch_bytes());
    return steps;
  }

 private:
  FilterView View(const void* weights, const Phase& phase) const {
    FilterView view = view_;
    view.data = weights;
    view.taps = phase.taps;
    return view;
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
  // weights 16/9 as large. There are more channels than a vector has lanes.
  bool SuitSmallPoints(const Value& image) const {
    const int64_t product = view_.channels * view_.filters;
    // A large image gets large tiles, whose points cost less to make from the taps.
    const auto is_large = [&](size_t axis) {
      return image.shape()[axis].is_constant() && image.shape()[axis].value() >= 20;
    };
    if (product >= 128 * 128 && image.has_shape() && is_large(1) && is_large(2)) return false;
    return product >= 16 * (view_.channels + view_.filters) && product <= 640 * 640;
  }

  bool transposed_, adds_frames_;
  int64_t run_;  // See FilterView::run.
  FilterView view_{};
  std::vector<Phase> phases_;
  ConvMethod method_{};
  std::string format_;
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
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    auto kernel = std::make_unique<ConvKernel>();
    if (const Tensor* weights = node.input(1)->constant(); weights != nullptr && weights->count() > 0) {
      kernel->filters_ = std::make_shared<Filters>(node, weights->shape(), true);
      FRIT_ASSIGN(kernel->packed_, kernel->filters_->Pack(*weights, store));
    }
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    if (context.input(0).count() == 0) return EmptySumsStep(context);
    const Shape& shape = context.input(1).shape;
    const auto filters = filters_ ? filters_ : std::make_shared<Filters>(context.node(), shape, false);
    const size_t scratch = filters_ ? 0 : context.ReserveScratch(filters->packed_bytes());
    const Epilogue epilogue = EpilogueOf(context.attributes());
    const int64_t pixel = context.output(0).shape.back();
    const size_t run_bias =
        filters->bias_copies() > 1 ? context.ReserveScratch(filters->bias_copies() * pixel * sizeof(float)) : 0;
    return [=, this, steps = filters->Prepare(context, shape)](const RunContext& run) {
      if (!filters_) filters->Pack(run.input(1), run.scratch<float>(scratch), run.pool());
      const float* packed = filters_ ? packed_.data<float>() : run.scratch<float>(scratch);
      ConvOperands operands = OperandsOf(run, epilogue);
      if (const float* bias = operands.epilogue.bias; bias != nullptr && filters->bias_copies() > 1) {
        for (int64_t i = 0; i < filters->bias_copies(); ++i)
          std::copy_n(bias, pixel, run.scratch<float>(run_bias) + i * pixel);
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
  Tensor packed_;
};

}  // namespace

int64_t RunOfPixels(const Attributes& attributes, const Shape& weights) {
  const size_t rank = weights.size() - 2;
  const WindowAxis width = ReadWindow(attributes, rank).back();
  // Padding that is implied depends on the image.
  const bool is_implied =
      !IntsOr(attributes, "output_shape", 0, 0).empty() || (PadsToSame(attributes) && width.stride != weights.back());
  const int64_t extra = IntsOr(attributes, "output_padding", rank, 0).back();
  if (attributes.GetInt("group") != 1 || width.dilation != 1 || is_implied || (PadsToSame(attributes) && extra != 0))
    return 1;
  return std::gcd(std::gcd(std::gcd(width.stride, weights.back()), extra), std::gcd(width.pad_begin, width.pad_end));
}

void AddConv(KernelTable& table) {
  table.AddFactory("last.Conv", kFloat32, ConvKernel::Create);
  table.AddFactory("last.ConvTranspose", kFloat32, ConvKernel::Create);
}

}  // namespace frit::cpu
