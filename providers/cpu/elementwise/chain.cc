#include "providers/cpu/elementwise/chain.h"

#include <algorithm>

#include "providers/cpu/elementwise/blocks.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {

// A chain for one set of shapes.
class Chain::Runner {
 public:
  Runner(const Chain& chain, PrepareContext& context)
      : chain_(chain), result_width_(ElementSize(context.output(0).dtype)), buffers_(chain.registers_.size(), kNone) {
    const TensorSpec& result = context.output(0);
    std::vector<Shape> shapes;
    for (const Source& source : chain.sources_) {
      const bool is_scalar = source.constant.defined() || context.input(source.position).count() == 1;
      shapes.push_back(is_scalar ? Shape() : context.input(source.position).shape);
    }
    const int64_t buffers = AssignBuffers(shapes, result.count());
    for (const DataType dtype : chain.registers_) width_ = std::max<int64_t>(width_, ElementSize(dtype));
    // The buffers, with a block each of an operand and the result, fit the first-level cache. Where there are none, a
    // block need only be small enough to share out.
    const int64_t block_bytes = buffers > 0 ? std::clamp<int64_t>(24 * 1024 / (buffers + 2), 1024, 4096)
                                            : std::clamp<int64_t>(result.count() / 256 * width_, 4096, 32768);
    blocks_ = Blocks(result.shape, shapes, block_bytes / width_);
    for (size_t i = 0; i < shapes.size(); ++i) {
      readers_.push_back(blocks_.Reader(i, ElementSize(chain.registers_[chain.sources_[i].target])));
    }
    buffer_bytes_ = RoundUp(blocks_.size() * width_ + BroadcastReader::kExcess, kAlignment);
    memory_ = WorkerScratch<std::byte>(context, buffers * buffer_bytes_);
    registers_ = WorkerScratch<const void*>(context, std::ssize(chain.registers_));
    held_ = WorkerScratch<int64_t>(context, std::ssize(readers_));
  }

  Status operator()(const RunContext& run) const {
    const int64_t cost = blocks_.size() * width_ * 3 / 2 * std::ssize(chain_.instructions_);
    run.pool().ForRanges(blocks_.count(), cost,
                         [&](int64_t begin, int64_t end, int worker) { RunBlocks(run, begin, end, worker); });
    return OkStatus();
  }

 private:
  static constexpr int64_t kNone = -1;

  // An operand that broadcasts has a buffer of its own. Results share buffers once they are no longer read. Returns how
  // many there are.
  int64_t AssignBuffers(Span<const Shape> shapes, int64_t result_count) {
    int64_t count = 0;
    for (size_t i = 0; i < shapes.size(); ++i) {
      buffers_[chain_.sources_[i].target] = ElementCount(shapes[i]) == result_count ? 0 : count++;
    }
    // Backwards, a register is born at its last reader and dies at its writer.
    std::vector<int64_t> spare;
    for (auto step = chain_.instructions_.rbegin(); step != chain_.instructions_.rend(); ++step) {
      const auto assign = [&](int index) {
        if (buffers_[index] != kNone) return;
        if (spare.empty()) spare.push_back(count++);
        buffers_[index] = spare.back();
        spare.pop_back();
      };
      const bool is_last = step == chain_.instructions_.rbegin();
      if (!is_last) assign(step->target);
      for (const int operand : step->operands) assign(operand);
      if (!is_last) spare.push_back(buffers_[step->target]);
    }
    return count;
  }

  void RunBlocks(const RunContext& run, int64_t first, int64_t last, int worker) const {
    std::byte* memory = memory_.Get(run, worker);
    const auto buffer = [&](int index) { return memory + buffers_[index] * buffer_bytes_; };
    const void** registers = registers_.Get(run, worker);
    // Where the whole block in each operand's buffer came from. Scalars, biases and the like are so spread only once.
    int64_t* held = held_.Get(run, worker);
    std::fill_n(held, readers_.size(), kNone);
    Blocks::Cursor block = blocks_.At(first);
    for (int64_t left = last - first; left > 0; --left, blocks_.Advance(block)) {
      for (size_t i = 0; i < readers_.size(); ++i) {
        const int64_t offset = blocks_.Offset(block, i);
        if (offset == held[i]) continue;
        const Source& source = chain_.sources_[i];
        const auto* data =
            source.constant.defined() ? source.constant.data<std::byte>() : run.input<std::byte>(source.position);
        registers[source.target] = readers_[i].Read(data, offset, block.size, buffer(source.target));
        held[i] = block.size == blocks_.size() ? offset : kNone;
      }
      for (const Instruction& step : chain_.instructions_) {
        void* target = &step == &chain_.instructions_.back() ? run.output<std::byte>(0) + block.begin * result_width_
                                                             : buffer(step.target);
        const auto& [a, b, c] = step.operands;
        step.function({{registers[a], registers[b], registers[c]}, target, block.size}, step.parameters);
        registers[step.target] = target;
      }
    }
  }

  const Chain& chain_;
  size_t result_width_;
  int64_t width_ = 1;  // Of the widest register's elements.
  Blocks blocks_;
  std::vector<BroadcastReader> readers_;  // One per source.
  std::vector<int64_t> buffers_;          // Which one each register uses.
  int64_t buffer_bytes_;
  WorkerScratch<std::byte> memory_;
  WorkerScratch<const void*> registers_;
  WorkerScratch<int64_t> held_;
};

Chain::Register Chain::NewRegister(DataType dtype) {
  registers_.push_back(dtype);
  return {static_cast<int>(registers_.size()) - 1, dtype};
}

Chain::Register Chain::Input(size_t position, DataType dtype) {
  const Register result = NewRegister(dtype);
  sources_.push_back({result.index, position});
  return result;
}

StatusOr<Chain::Register> Chain::Constant(const Tensor& scalar) {
  FRIT_REQUIRE(scalar.count() == 1, "a constant in a chain has shape ", ToString(scalar.shape()),
               "; expected a scalar");
  FRIT_ASSIGN(Tensor owned, scalar.Owned());
  const Register result = NewRegister(scalar.dtype());
  sources_.push_back({result.index, 0, std::move(owned)});
  return result;
}

Chain::Register Chain::Call(ElementFunction function, Span<const Register> operands, DataType result,
                            Parameters parameters) {
  const Register target = NewRegister(result);
  const auto index = [&](size_t i) { return operands[std::min(i, operands.size() - 1)].index; };
  instructions_.push_back({function, parameters, {index(0), index(1), index(2)}, target.index});
  return target;
}

Step Chain::Prepare(PrepareContext& context) const { return Runner(*this, context); }

}  // namespace frit::cpu
