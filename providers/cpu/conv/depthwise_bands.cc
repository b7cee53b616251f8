#include "providers/cpu/conv/depthwise_bands.h"

#include <algorithm>

#include "src/base/part.h"

namespace frit::cpu {
namespace {

// Of an image that is expanded: see expands_densely_.
constexpr int64_t kShortRow = 12;

// The places of a ring's row that hold pixels rather than padding, and the first one's column in the image.
struct Columns {
  int64_t begin, end, first;
};

}  // namespace

class DepthwiseBands::Task {
 public:
  Task(const DepthwiseBands& bands, const Operands& operands, const RunContext& run, int64_t index, int worker)
      : bands_(bands),
        plan_(bands.plan_),
        kernels_(bands.kernels_),
        operands_(operands),
        run_(run),
        worker_(worker),
        panels_(plan_.panels, plan_.groups, index % plan_.groups),
        strip_(index / plan_.groups % plan_.strips),
        rows_(plan_.window[1].output, plan_.bands, index / plan_.groups / plan_.strips % plan_.bands),
        item_(index / plan_.groups / plan_.strips / plan_.bands),
        slice_(item_ % plan_.window[0].output),
        image_(item_ / plan_.window[0].output),
        first_column_(strip_ * plan_.strip_width),
        width_(std::min(plan_.strip_width, plan_.window[2].output - first_column_)),
        first_channel_(panels_.first * plan_.panel),
        channels_(std::min(panels_.size * plan_.panel, plan_.channels - first_channel_)) {}

  void Run() {
    const WindowAxis& height = plan_.window[1];
    PadRings();
    float* bias = bands_.biases_.Get(run_, worker_);
    std::fill_n(bias, panels_.size * plan_.panel, 0);
    if (operands_.epilogue.bias != nullptr) std::copy_n(operands_.epilogue.bias + first_channel_, channels_, bias);

    for (row_ = rows_.first; row_ < rows_.first + rows_.size; row_ += step_rows_) {
      step_rows_ = std::min(plan_.step_rows, rows_.first + rows_.size - row_);
      new_begin_ = std::max(new_end_, height.start(row_));
      new_end_ = std::max(new_begin_, std::min(height.start(row_ + step_rows_ - 1) + height.reach(), height.input));
      ListLines();
      LookAhead();
      for (int64_t panel = 0; panel < panels_.size; ++panel) {
        float* ring = bands_.rings_.Get(run_, worker_) + (plan_.rings() > 1 ? panel * plan_.ring_size() : 0);
        Fill(panel, ring);
        Convolve(panel, ring, bias + panel * plan_.panel);
      }
      if (operands_.epilogue.residual != nullptr) AddResidual();
      if (plan_.runs_tail) RunTail();
    }
  }

 private:
  Columns ColumnsOf(int64_t plane) const {
    const WindowAxis& width = plan_.window[2];
    const int64_t origin = width.start(first_column_) + plane * width.dilation;
    const int64_t step = plan_.column_step;
    const int64_t begin = std::min(origin < 0 ? CeilDiv(-origin, step) : 0, plan_.ring_width);
    const int64_t end = origin < width.input ? CeilDiv(width.input - origin, step) : 0;
    return {begin, std::clamp(end, begin, plan_.ring_width), origin + begin * step};
  }

  int64_t ChannelsOf(int64_t panel) const { return std::min(plan_.panel, channels_ - panel * plan_.panel); }

  const float* Source(int64_t depth_tap, int64_t row, int64_t column) const {
    const auto& [depth, height, width] = plan_.window;
    const int64_t slice = image_ * depth.input + depth.start(slice_) + depth_tap * depth.dilation;
    return operands_.image + ((slice * height.input + row) * width.input + column) * operands_.image_stride;
  }

  // The first pixel of the strip in a row of the result.
  int64_t ResultPixel(int64_t row) const {
    const auto place = [](int64_t outer, const ConvProblem::Placement& axis, int64_t index) {
      return outer * axis.extent + axis.first + index * axis.step;
    };
    const auto& [depth, height, width] = plan_.placement;
    return place(place(place(image_, depth, slice_), height, row), width, first_column_);
  }

  // Nothing else writes the padding, nor the lanes after the last channel.
  void PadRings() const {
    float* row = bands_.rings_.Get(run_, worker_);
    const int64_t rings = std::min(plan_.rings(), panels_.size);
    const int64_t size = plan_.ring_width * plan_.panel;
    for (int64_t ring = 0; ring < rings; ++ring) {
      const bool is_ragged = !operands_.expand && ChannelsOf(ring) % kernels_.lanes != 0;
      for (int64_t plane = 0; plane < plan_.window[0].kernel * plan_.column_planes; ++plane) {
        const Columns columns = is_ragged ? Columns() : ColumnsOf(plane % plan_.column_planes);
        for (int64_t i = 0; i < plan_.ring_rows; ++i, row += size) {
          std::fill(row, row + columns.begin * plan_.panel, 0);
          std::fill(row + columns.end * plan_.panel, row + size, 0);
        }
      }
    }
  }

  // Lines that lie in the padding above or below are left out.
  void ListLines() const {
    const auto& [depth, height, width] = plan_.window;
    // From one line to the next along a row of taps.
    const int64_t apart = plan_.column_planes > 1 ? plan_.plane_size() : width.dilation * plan_.panel;
    DepthwiseRows::Line* lines = bands_.lines_.Get(run_, worker_);
    for (int64_t r = 0; r < step_rows_; ++r) {
      int64_t count = 0;
      for (int64_t d = depth.first_tap(slice_), depth_end = depth.end_tap(slice_); d < depth_end; ++d) {
        for (int64_t h = height.first_tap(row_ + r), end = height.end_tap(row_ + r); h < end; ++h) {
          const int64_t slot = (height.start(row_ + r) + h * height.dilation) % plan_.ring_rows;
          const int64_t pixels = d * plan_.column_planes * plan_.plane_size() + slot * plan_.ring_width * plan_.panel;
          for (int64_t w = 0; w < width.kernel; w += plan_.line_taps) {
            lines[count++] = {pixels + w * apart, ((d * height.kernel + h) * width.kernel + w) * kernels_.lanes};
          }
        }
      }
      bands_.line_counts_.Get(run_, worker_)[r] = count;
      lines += count;
    }
  }

  // Brings in the rows that are new to this step.
  void Fill(int64_t panel, float* ring) const {
    const int64_t channel = first_channel_ + panel * plan_.panel;
    const int64_t channels = operands_.expand ? RoundUp(ChannelsOf(panel), kernels_.lanes) : ChannelsOf(panel);
    const WindowAxis& depth = plan_.window[0];
    for (int64_t d = depth.first_tap(slice_), end = depth.end_tap(slice_); d < end; ++d) {
      for (int64_t plane = 0; plane < plan_.column_planes; ++plane) {
        const Columns columns = ColumnsOf(plane);
        if (columns.begin == columns.end || new_begin_ == new_end_) continue;
        float* target = ring + (d * plan_.column_planes + plane) * plan_.plane_size() + columns.begin * plan_.panel;
        const float* source = Source(d, new_begin_, columns.first);
        int64_t stride = operands_.image_stride;
        const int64_t width = plan_.window[2].input;
        if (bands_.expands_densely_) {
          float* staged = bands_.staged_.Get(run_, worker_);
          const int64_t pixels = (new_end_ - new_begin_ - 1) * width + columns.end - columns.begin;
          (*operands_.expand)({source, stride, staged, plan_.panel, pixels, channels}, channel);
          source = staged;
          stride = plan_.panel;
        } else if (!operands_.expand) {
          source += channel;
        }
        // The ring wraps round at most once.
        const int64_t row_size = plan_.ring_width * plan_.panel;
        for (int64_t row = new_begin_, slot = row % plan_.ring_rows; row < new_end_; slot = 0) {
          const PixelRun pixels = {.source = source + (row - new_begin_) * width * stride,
                                   .source_stride = stride * plan_.column_step,
                                   .target = target + slot * row_size,
                                   .target_stride = plan_.panel,
                                   .pixels = columns.end - columns.begin,
                                   .channels = channels,
                                   .rows = std::min(new_end_ - row, plan_.ring_rows - slot),
                                   .source_row = width * stride,
                                   .target_row = row_size};
          if (operands_.expand && !bands_.expands_densely_) {
            (*operands_.expand)(pixels, channel);
          } else {
            kernels_.copy(pixels);
          }
          row += pixels.rows;
        }
      }
    }
  }

  int64_t ResultRowSize() const {
    return plan_.channels * (plan_.runs_tail ? width_ : plan_.placement[1].step * plan_.placement[2].extent);
  }

  // The first of the task's channels in the results of a row of this step.
  float* Results(int64_t r) const {
    if (plan_.runs_tail) return bands_.band_.Get(run_, worker_) + r * ResultRowSize();
    return operands_.result + ResultPixel(row_ + r) * plan_.channels + first_channel_;
  }

  // Results go straight to their place if the rows' kernel can finish them. Others are staged side by side first.
  void Convolve(int64_t panel, const float* ring, const float* bias) {
    const int64_t channel = first_channel_ + panel * plan_.panel;
    const int64_t channels = ChannelsOf(panel);
    const int64_t vectors = CeilDiv(channels, kernels_.lanes);
    const int64_t padded = vectors * kernels_.lanes;
    const Activation activation = operands_.epilogue.residual == nullptr ? operands_.epilogue.activation : Activation();
    const bool is_direct = IsCheap(activation) && channels == padded;
    float* staged = bands_.staged_.Get(run_, worker_);
    const PixelRun unstage = {.source = staged,
                              .source_stride = padded,
                              .target = Results(0) + panel * plan_.panel,
                              .target_stride = plan_.placement[2].step * plan_.channels,
                              .pixels = width_,
                              .channels = channels,
                              .rows = step_rows_,
                              .source_row = width_ * padded,
                              .target_row = ResultRowSize()};
    PixelRun sums = unstage;
    if (!is_direct) {
      sums.target = staged;
      sums.target_stride = padded;
      sums.target_row = width_ * padded;
    }
    sums = sums.InPlace();

    plan_.kernel({.rows = step_rows_,
                  .width = width_,
                  .lines = bands_.lines_.Get(run_, worker_),
                  .line_counts = bands_.line_counts_.Get(run_, worker_),
                  .pixels = ring,
                  .weights = operands_.weights + channel * plan_.taps(),
                  .bias = bias,
                  .vectors = vectors,
                  .vector_weights = plan_.taps() * kernels_.lanes,
                  .activation = activation,
                  .target = sums.target,
                  .target_stride = sums.target_stride,
                  .target_row = sums.target_row,
                  .ahead = ahead_});
    for (DepthwiseRows::Stream& stream : ahead_) stream.address += turns() * stream.count * DepthwiseRows::kCacheLine;
    // A costly activation hides the stores to the results' place, if those are whole vectors.
    const bool is_placed = channels == padded;
    if (!IsCheap(activation)) {
      kernels_.activate(is_placed ? unstage : PixelRun{staged, padded, staged, padded, step_rows_ * width_, padded},
                        activation);
      if (is_placed) sums = unstage.InPlace();
    }
    if (operands_.adjust) (*operands_.adjust)(sums, channel);
    if (operands_.means != nullptr) {
      const int64_t place = (item_ * plan_.window[1].output + row_) * plan_.strips + strip_;
      sums.target = run_.scratch<float>(bands_.row_sums_) + place * plan_.channels + channel;
      sums.target_row = plan_.strips * plan_.channels;
      kernels_.sum(sums);
    }
    if (!is_placed) kernels_.copy(unstage);
  }

  int64_t turns() const { return CeilDiv(width_, kDepthwisePixels); }

  // Panels walk across the pixels, which the processor does not see as a stream. So while each computes a row, it
  // fetches its share of the rows that the next step reads and writes in that one's place.
  void LookAhead() {
    const auto& [depth, height, width] = plan_.window;
    ahead_.clear();
    if (row_ + step_rows_ == rows_.first + rows_.size || plan_.groups > 1 || plan_.column_planes != 1) return;
    const auto add = [&](const float* start, int64_t floats, int64_t row_floats) {
      constexpr int64_t kBytes = sizeof(float);
      ahead_.push_back({reinterpret_cast<uintptr_t>(start), row_floats * kBytes,
                        CeilDiv(floats * kBytes, DepthwiseRows::kCacheLine * turns() * panels_.size)});
    };
    if (!plan_.runs_tail && plan_.placement[2].step == 1)
      add(Results(step_rows_), width_ * plan_.channels, ResultRowSize());
    // The other slices of a volume have been read before.
    const int64_t slice = depth.end_tap(slice_) - 1;
    const Columns columns = ColumnsOf(0);
    if (columns.begin == columns.end || slice < depth.first_tap(slice_) || height.stride > 2) return;
    for (int64_t next = new_end_; next < std::min(new_end_ + height.stride, height.input); ++next) {
      add(Source(slice, next, columns.first), (columns.end - columns.begin) * operands_.image_stride,
          height.stride * width.input * operands_.image_stride);
    }
  }

  void AddResidual() const {
    const bool is_dense = plan_.groups == 1 && plan_.placement[2].step == 1;
    for (int64_t r = 0; r < step_rows_; ++r) {
      for (int64_t i = 0; i < (is_dense ? 1 : width_); ++i) {
        float* results = Results(r) + i * plan_.placement[2].step * plan_.channels;
        kernels_.finish(operands_.epilogue, results - operands_.result, results, (is_dense ? width_ : 1) * channels_);
      }
    }
  }

  void RunTail() const {
    const int64_t together = plan_.strips == 1 ? step_rows_ : 1;
    for (int64_t r = 0; r < step_rows_; r += together) {
      (*operands_.tail)(Results(r), ResultPixel(row_ + r), together* width_, worker_);
    }
  }

  const DepthwiseBands& bands_;
  const DepthwisePlan& plan_;
  const PixelKernels& kernels_;
  const Operands& operands_;
  const RunContext& run_;
  int worker_;

  Part panels_;
  int64_t strip_;
  Part rows_;
  int64_t item_, slice_, image_;
  int64_t first_column_, width_, first_channel_, channels_;

  // The step at hand: its rows of results, and the rows of the image that no earlier step has read.
  int64_t row_ = 0, step_rows_ = 0;
  int64_t new_begin_ = 0, new_end_ = 0;
  absl::InlinedVector<DepthwiseRows::Stream, 3> ahead_;
};

DepthwiseBands::DepthwiseBands(const ConvProblem& problem, const DepthwiseNeighbours& neighbours,
                               PrepareContext& context)
    : kernels_(CurrentPixelKernels()),
      plan_(problem, neighbours, kernels_, context.threads()),
      batch_(problem.batch),
      expands_densely_(neighbours.expansion_depth > 0 && plan_.window[2].input < kShortRow && plan_.column_step == 1),
      rings_(context, plan_.rings() * plan_.ring_size()),
      biases_(context, CeilDiv(plan_.panels, plan_.groups) * plan_.panel),
      staged_(context, std::max(step_pixels(), expands_densely_ ? plan_.ring_rows * kShortRow : 0) * plan_.panel),
      band_(context, plan_.runs_tail ? step_pixels() * plan_.channels : 0),
      lines_(context, plan_.step_rows * plan_.taps() / plan_.line_taps),
      line_counts_(context, plan_.step_rows) {
  if (!neighbours.pools) return;
  row_sums_ =
      context.ReserveScratch(plan_.items * plan_.window[1].output * plan_.strips * plan_.channels * sizeof(float));
}

void DepthwiseBands::Run(const Operands& operands, const RunContext& run) const {
  run.pool().ForEach(plan_.tasks(),
                     [&](int64_t index, int worker) { Task(*this, operands, run, index, worker).Run(); });
  if (operands.means != nullptr) Average(operands.means, run);
}

void DepthwiseBands::Average(float* means, const RunContext& run) const {
  const auto& [depth, height, width] = plan_.window;
  const int64_t sums = depth.output * height.output * plan_.strips;  // For each image and channel.
  const auto pixels = static_cast<float>(depth.output * height.output * width.output);
  run.pool().ForRanges(batch_ * plan_.panels, sums * plan_.panel, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t image = index / plan_.panels;
      const int64_t channel = index % plan_.panels * plan_.panel;
      const int64_t channels = std::min(plan_.panel, plan_.channels - channel);
      float* mean = means + image * plan_.channels + channel;
      const float* first = run.scratch<float>(row_sums_) + image * sums * plan_.channels + channel;
      kernels_.sum({first, plan_.channels, mean, 0, sums, channels});
      for (int64_t c = 0; c < channels; ++c) mean[c] /= pixels;
    }
  });
}

}  // namespace frit::cpu
