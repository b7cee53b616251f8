#include "providers/cpu/kernels/converted.h"

#include "providers/cpu/elementwise/functions.h"

namespace frit::cpu {

void ConvertedElements::Convert(const RunContext& run, DataType from, const std::byte* source, DataType to,
                                std::byte* target) const {
  const ElementFunction convert = FindConversion(from, to);
  const size_t from_width = ElementSize(from);
  const size_t to_width = ElementSize(to);
  run.pool().ForRanges(count_, from_width + to_width, [&](int64_t begin, int64_t end, int /*worker*/) {
    convert({{source + begin * from_width}, target + begin * to_width, end - begin}, {.from = from, .to = to});
  });
}

}  // namespace frit::cpu
