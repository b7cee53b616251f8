#include "providers/cpu/microkernels/table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/microkernels/table.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/int4_tile-inl.h"
#include "providers/cpu/microkernels/table-inl.h"

namespace frit::cpu::HWY_NAMESPACE {
namespace {

std::vector<Microkernels> MakeTables() {
  Microkernels portable = {.name = hwy::TargetName(HWY_TARGET), .int4 = &int4::kMicrokernels<int4::PortableDot>};
  AddPortableFloats(portable);

  portable.integers = PortableIntegers();
  std::vector<Microkernels> tables = {portable};
  AddX86Extensions(tables);
  AddArmExtensions(tables);
  return tables;
}

absl::Span<const Microkernels> Tables() {
  // Never destroyed, as a run may outlast main().
  static const auto* const kTables = new std::vector(MakeTables());
  return *kTables;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(Tables);

const Microkernels* table_for_test = nullptr;

}  // namespace

absl::Span<const Microkernels> AvailableMicrokernels() { return HWY_DYNAMIC_DISPATCH(Tables)(); }

const Microkernels& CurrentMicrokernels() {
  return table_for_test != nullptr ? *table_for_test : AvailableMicrokernels().back();
}

void SetMicrokernelsForTest(const Microkernels* table) { table_for_test = table; }

Microkernels& Extend(std::vector<Microkernels>& tables, std::string_view name) {
  tables.push_back(Microkernels(tables.back()));
  tables.back().name = name;
  return tables.back();
}

}  // namespace frit::cpu
#endif
