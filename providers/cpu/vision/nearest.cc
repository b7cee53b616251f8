#include "providers/cpu/vision/nearest.h"

#include <algorithm>
#include <bit>

#include "providers/cpu/kernels/block_copy.h"

namespace frit::cpu {
namespace {

constexpr int64_t kBufferBytes = 4096;

// How often each input position appears, if all do equally often and in order; otherwise 0.
int64_t Repeats(const AxisFilter& filter) {
  if (filter.output % filter.input != 0) return 0;
  const int64_t repeats = filter.output / filter.input;
  for (int64_t position = 0; position < filter.output; ++position) {
    if (filter.taps[position].first != position / repeats) return 0;
  }
  return repeats;
}

// Makes each row by picking pixels or, faster, by repeating small ones. A row like the one before is copied from it.
// Short rows are repeated many at a time, into a buffer from which they are then copied.
class Nearest {
 public:
  Nearest(const PrepareContext& context, RowFilters filters)
      : filters_(std::move(filters)),
        width_(static_cast<int64_t>(ElementSize(context.input(0).dtype))),
        pixel_bytes_(filters_.pixel * width_),
        pick_(ChooseRowPicker(context.input(0).dtype == kString)),
        copy_(context.input(0).dtype == kString ? CopyStrings : RowCopy()) {
    const AxisFilter& along = filters_.along;
    const bool is_lane = pixel_bytes_ <= 8 && std::has_single_bit(static_cast<uint64_t>(pixel_bytes_));
    if (const int64_t repeats = is_lane ? Repeats(along) : 0; repeats > 1) {
      repeated_ = {repeats, 0, pixel_bytes_};
      repeat_ = ChooseBlockCopy(pixel_bytes_, {along.input, pixel_bytes_, repeats * pixel_bytes_}, repeated_);
    } else {
      for (const AxisFilter::Taps& taps : along.taps) offsets_.push_back(taps.first * pixel_bytes_);
    }
    // Rows are cut only where there are too few for the threads.
    const int64_t pieces = std::min(CeilDiv(8 * context.threads(), filters_.rows), along.output);
    stretch_ = RoundUp(CeilDiv(along.output, pieces), repeated_.extent);
    const AxisFilter& down = filters_.down;
    const int64_t row_bytes = along.output * pixel_bytes_;
    if (repeat_ != nullptr && pieces == 1 && 4 * row_bytes <= kBufferBytes && Repeats(down) > 0) {
      row_repeats_ = down.output / down.input;
    }
  }

  Status operator()(const RunContext& run) const {
    const int64_t rows = filters_.rows;
    const int64_t tasks = CeilDiv(filters_.along.output, stretch_) * rows;
    run.pool().ForRanges(tasks, stretch_ * pixel_bytes_, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t piece = begin / rows; piece * rows < end; ++piece) {
        MakeRows(run, piece * stretch_, std::max<int64_t>(begin - piece * rows, 0), std::min(end - piece * rows, rows));
      }
    });
    return OkStatus();
  }

 private:
  // Makes a stretch, from position `left` on, of the rows [begin, end).
  void MakeRows(const RunContext& run, int64_t left, int64_t begin, int64_t end) const {
    const AxisFilter& down = filters_.down;
    const int64_t length = std::min(stretch_, filters_.along.output - left);
    const int64_t input_bytes = filters_.along.input * pixel_bytes_;
    const int64_t output_bytes = filters_.along.output * pixel_bytes_;
    const CopyAxis pixels = {length / repeated_.extent, pixel_bytes_, repeated_.extent * pixel_bytes_};
    const int64_t skipped = left / repeated_.extent * pixel_bytes_;
    std::byte* target = run.output<std::byte>(0) + begin * output_bytes + left * pixel_bytes_;
    const std::byte* previous = nullptr;
    int64_t position = begin % down.output;
    for (int64_t row = begin, plane = begin / down.output; row < end; ++plane, position = 0) {
      const std::byte* image = run.input<std::byte>(0);
      filters_.ForEachLayer(plane, [&](int64_t offset, double /*weight*/) { image += offset * width_; });
      while (row_repeats_ > 0 && position < down.output && row < end) {
        const int64_t made = RepeatRows(image, position, std::min(down.output - position, end - row), target);
        position += made;
        row += made;
        target += made * output_bytes;
      }
      for (; position < down.output && row < end; ++position, ++row, target += output_bytes) {
        const std::byte* source = image + down.taps[position].first * input_bytes;
        if (repeat_ != nullptr) {
          repeat_(source + skipped, target, pixels, repeated_);
        } else if (source == previous) {
          copy_(target - output_bytes, target, {}, {length * filters_.pixel, width_, width_});
        } else {
          pick_(source, target, {}, offsets_.data() + left, length, pixel_bytes_);
        }
        previous = source;
      }
    }
  }

  // Makes up to `most` whole rows of a plane, from `first` on, and returns how many.
  int64_t RepeatRows(const std::byte* image, int64_t first, int64_t most, std::byte* target) const {
    const int64_t pixels = filters_.along.input;
    const int64_t bytes = filters_.along.output * pixel_bytes_;
    const int64_t skipped = first % row_repeats_;
    const int64_t count = std::min(most, kBufferBytes / bytes * row_repeats_ - skipped);
    alignas(kAlignment) std::byte buffer[kBufferBytes];
    repeat_(image + first / row_repeats_ * pixels * pixel_bytes_, buffer,
            {CeilDiv(skipped + count, row_repeats_) * pixels, pixel_bytes_, repeated_.extent * pixel_bytes_},
            repeated_);
    for (int64_t row = 0; row < std::min(row_repeats_, count); ++row) {
      copy_(buffer + (skipped + row) / row_repeats_ * bytes, target + row * bytes,
            {CeilDiv(count - row, row_repeats_), bytes, row_repeats_ * bytes}, {bytes, 1, 1});
    }
    return count;
  }

  RowFilters filters_;
  int64_t width_, pixel_bytes_;
  RowPicker pick_;
  BlockCopy copy_;
  std::vector<int64_t> offsets_;
  BlockCopy repeat_ = nullptr;
  CopyAxis repeated_;
  int64_t row_repeats_ = 0;  // Set if rows go through the buffer.
  int64_t stretch_;
};

}  // namespace

Step NearestStep(const PrepareContext& context, RowFilters filters) { return Nearest(context, std::move(filters)); }

}  // namespace frit::cpu
