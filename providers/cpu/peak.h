#pragma once

#include "src/base/thread_pool.h"

namespace frit::cpu {

// The float32 operations a second of a loop of multiply-adds in registers, on all the pool's threads. No kernel can
// pass that but by doing less, or by using narrower types. It takes some 20 ms.
double MeasurePeakFlops(ThreadPool& pool);

}  // namespace frit::cpu
