#include "providers/cpu/quantized/byte_patches.h"

#include <algorithm>
#include <ranges>

#include "providers/cpu/quantized/integer_tile.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

// A staged box stays in the second-level cache, unless that would leave it too few patches to share the weights.
constexpr int64_t kStagedBytes = 192 << 10;
constexpr int64_t kFewestPatches = 24;
// Boxes along the last axis end on whole tiles of this height.
constexpr int64_t kTileRows = 4;

bool KeepsPixels(const WindowAxis& axis) { return axis.kernel == 1 && axis.stride == 1 && axis.output == axis.input; }

// Repeats each offset `count` times, `step` apart.
void Spread(std::vector<int64_t>& offsets, int64_t count, int64_t step, int64_t pitch) {
  std::vector<int64_t> spread;
  spread.reserve(offsets.size() * count);
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < count; ++i) spread.push_back(offset + i * step * pitch);
  }
  offsets = std::move(spread);
}

}  // namespace

BytePatches BytePatches::Of(const PrepareContext& context, Span<const int64_t> kernel) {
  const Image x(context.node(), context.input(0).shape);
  const Image y(context.node(), context.output(0).shape);
  BytePatches patches = {.dtype = context.input(0).dtype, .batch = x.batch, .channels = x.channels};
  std::ranges::copy_backward(ResolveWindow(context.attributes(), x.extents, kernel, y.extents), patches.window.end());
  // Every window holds padding alone, so the image's other extents, which may be vast, do not matter.
  if (context.input(0).count() == 0) {
    for (WindowAxis& axis : patches.window) axis.input = 0;
  }
  return patches;
}

PatchBlocks::PatchBlocks(const BytePatches& patches, const Reading& reading, PrepareContext& context)
    : reading_(reading), dtype_(patches.dtype), channels_(patches.channels) {
  if (std::ranges::all_of(patches.window, KeepsPixels)) {
    axes_.back().window = {.input = patches.count(), .output = patches.count()};
  } else {
    axes_[0].window = {.input = patches.batch, .output = patches.batch};
    for (size_t axis = 1; axis < kAxes; ++axis) axes_[axis].window = patches.window[axis - 1];
  }
  const int64_t patch_bytes = patches.taps() * channels_ * reading.repeats * (reading.widens ? 2 : 1);
  int64_t most_rows = std::max<int64_t>(reading.most_rows, 1);
  while (Cut(most_rows) > std::max(kStagedBytes, kFewestPatches * patch_bytes)) most_rows = most_rows * 2 / 3;
  scratch_ = WorkerScratch<uint8_t>(context, Cut(most_rows) + reading.slack);
  staged_ = LayOut(/*is_staged=*/true);

  bool fits = dtype_ == kUint8 && !reading.widens && reading.repeats == 1;
  image_bytes_ = channels_;
  for (Axis& axis : std::views::reverse(axes_)) {
    axis.image_pitch = image_bytes_;
    image_bytes_ *= axis.window.input;
    count_ *= axis.parts;
    fits = fits && (axis.size - 1) * axis.window.stride + axis.window.reach() <= axis.window.input;
  }
  if (fits) in_place_ = LayOut(/*is_staged=*/false);
}

void PatchBlocks::Axis::Stage() {
  const int64_t under_tap = (size - 1) * window.stride + 1;
  pieces = 1, length = under_tap - 1 + window.reach(), advance = 0;
  position_step = window.stride, tap_step = window.dilation;
  if (window.dilation > under_tap && window.kernel > 1) {
    pieces = window.kernel, length = tap_step = under_tap, advance = window.dilation;
  } else if (window.stride > window.reach() && size > 1) {
    pieces = size, length = position_step = window.reach(), advance = window.stride;
  }
}

int64_t PatchBlocks::Cut(int64_t most_rows) {
  auto bytes = static_cast<double>(channels_ * reading_.repeats * (reading_.widens ? 2 : 1));
  for (Axis& axis : std::views::reverse(axes_)) {
    const int64_t output = axis.window.output;
    axis.size = CeilDiv(output, CeilDiv(output, most_rows));
    if (&axis == &axes_.back()) axis.size = std::min({RoundUp(axis.size, kTileRows), most_rows, output});
    axis.parts = CeilDiv(output, axis.size);
    // The positions of a box are consecutive, so it takes all of the axes inside the one that it cuts.
    most_rows = axis.parts > 1 ? 1 : most_rows / output;
    axis.Stage();
    axis.staged_pitch = static_cast<int64_t>(bytes);
    // Vast strides could overflow.
    bytes = std::min(bytes * static_cast<double>(axis.pieces) * static_cast<double>(axis.length), 0x1p62);
  }
  return static_cast<int64_t>(bytes);
}

PatchBlocks::Layout PatchBlocks::LayOut(bool is_staged) const {
  Layout layout = {{0}, {0}};
  for (const Axis& axis : axes_) {
    const int64_t pitch = is_staged ? axis.staged_pitch : axis.image_pitch;
    Spread(layout.rows, axis.size, is_staged ? axis.position_step : axis.window.stride, pitch);
    if (reading_.joins_taps && &axis == &axes_.back()) break;
    Spread(layout.segments, axis.window.kernel, is_staged ? axis.tap_step : axis.window.dilation, pitch);
  }
  return layout;
}

PatchBlock PatchBlocks::Read(int64_t index, const uint8_t* image, uint8_t padding, const RunContext& run,
                             int worker) const {
  PatchBlock block = {.first = 0, .count = 1};
  Coordinates starts{};
  bool is_inside = !in_place_.rows.empty();
  int64_t begin = 0, end = channels_ + reading_.slack, inner = 1;
  for (size_t a = kAxes; a-- > 0; index /= axes_[a].parts) {
    const Axis& axis = axes_[a];
    const int64_t position = index % axis.parts * axis.size;
    const int64_t size = std::min(axis.size, axis.window.output - position);
    block.first += position * inner;
    block.count *= size;
    inner *= axis.window.output;
    starts[a] = axis.window.start(position);
    const int64_t last = axis.window.start(position + size - 1) + axis.window.reach() - 1;
    is_inside = is_inside && starts[a] >= 0 && last < axis.window.input;
    if (is_inside) begin += starts[a] * axis.image_pitch, end += last * axis.image_pitch;
  }
  is_inside = is_inside && end <= image_bytes_;
  if (!is_inside) Stage(0, starts, image, padding, scratch_.Get(run, worker));
  const Layout& layout = is_inside ? in_place_ : staged_;
  block.levels = is_inside ? image + begin : scratch_.Get(run, worker);
  block.rows = layout.rows.data();
  block.segments = layout.segments.data();
  return block;
}

uint8_t* PatchBlocks::Stage(size_t a, const Coordinates& starts, const uint8_t* source, uint8_t padding,
                            uint8_t* target) const {
  const Axis& axis = axes_[a];
  for (int64_t piece = 0; piece < axis.pieces; ++piece) {
    const int64_t first = starts[a] + piece * axis.advance;
    const int64_t low = std::clamp<int64_t>(-first, 0, axis.length);
    const int64_t high = std::clamp(axis.window.input - first, low, axis.length);
    target = Fill(padding, low * axis.staged_pitch, target);
    if (a + 1 < kAxes) {
      for (int64_t i = low; i < high; ++i) {
        target = Stage(a + 1, starts, source + (first + i) * axis.image_pitch, padding, target);
      }
    } else if (low < high) {
      target = Convert(source + (first + low) * channels_, (high - low) * channels_, target);
    }
    target = Fill(padding, (axis.length - high) * axis.staged_pitch, target);
  }
  return target;
}

uint8_t* PatchBlocks::Fill(uint8_t padding, int64_t bytes, uint8_t* target) const {
  if (reading_.widens) {
    // Each copy doubles what is there.
    if (bytes > 0) *reinterpret_cast<uint16_t*>(target) = padding;
    for (int64_t done = 2; done < bytes; done *= 2) std::copy_n(target, std::min(done, bytes - done), target + done);
  } else {
    std::fill_n(target, bytes, padding);
  }
  return target + bytes;
}

uint8_t* PatchBlocks::Convert(const uint8_t* source, int64_t count, uint8_t* target) const {
  const int64_t repeats = reading_.repeats;
  if (repeats == 1) {
    if (dtype_ == kUint8 && !reading_.widens) return std::copy_n(source, count, target);
    MakeUnsigned(source, count, dtype_, reading_.widens, target);
    return target + count * (reading_.widens ? 2 : 1);
  }
  const uint8_t flip = UnsignedLevel(0, dtype_);
  for (int64_t copy = 0; copy < repeats; ++copy) {
    for (int64_t i = 0; i < count; ++i) target[i * repeats + copy] = source[i] ^ flip;
  }
  return target + count * repeats;
}

}  // namespace frit::cpu
