#pragma once

#include <string_view>

#include "src/provider/provider.h"

namespace frit {

// frit.CheckOverflow(x, starts?) fails the run with Overflow(its attribute `value`) if x does not fit float16:
//  - a float32 x, which is about to be rounded, if a finite element would become infinite;
//  - a float16 x if an element is infinite, or, on a device, NaN.
// With the `starts` of packed tokens it reads only the rows that belong to a sequence. Its result is never written.
//
// Puts such nodes after those placed on `provider`, if Frit chose the graph's float16 storage. It is a provider's last
// rewrite, so that no check stands in the way of a fusion.
Status CheckOverflow(Graph& graph, const Provider* provider, const RewriteOptions& options, RewriteLog& log);

// The only failure of a run that has the code kOutOfRange. In float32 the same run may well succeed.
Status Overflow(std::string_view value);
inline bool IsOverflow(const Status& status) { return absl::IsOutOfRange(status); }

}  // namespace frit
