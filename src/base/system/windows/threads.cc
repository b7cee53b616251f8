// Threads and processors on Windows. Processors come in groups of at most 64, and an affinity mask is of one group.

#include <algorithm>
#include <bit>
#include <cstring>

#include "src/base/system/windows/win32.h"

namespace frit::os {
namespace {

constexpr int kGroupSize = 64;

void Add(const GROUP_AFFINITY& affinity, ProcessorSet& processors) {
  for (KAFFINITY rest = affinity.Mask; rest != 0; rest &= rest - 1)
    processors.push_back(affinity.Group * kGroupSize + std::countr_zero(rest));
}

std::vector<GROUP_AFFINITY> ByGroup(const ProcessorSet& processors) {
  std::vector<GROUP_AFFINITY> groups;
  for (const int processor : processors) {
    const auto group = static_cast<WORD>(processor / kGroupSize);
    if (groups.empty() || groups.back().Group != group) groups.push_back({.Group = group});
    groups.back().Mask |= KAFFINITY{1} << processor % kGroupSize;
  }
  return groups;
}

// The logical processors of each of the machine's cores.
std::vector<ProcessorSet> Cores() {
  using Core = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD size = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<char> bytes(size);
  std::vector<ProcessorSet> cores;
  if (!GetLogicalProcessorInformationEx(RelationProcessorCore, reinterpret_cast<Core*>(bytes.data()), &size)) return {};
  for (size_t offset = 0; offset < size;) {
    const Core& core = *reinterpret_cast<const Core*>(&bytes[offset]);
    Add(core.Processor.GroupMask[0], cores.emplace_back());
    offset += core.Size;
  }
  return cores;
}

}  // namespace

// A thread that has the whole of its group is taken to be confined by no one.
ProcessorSet AllowedProcessors() {
  GROUP_AFFINITY own{};
  GetThreadGroupAffinity(GetCurrentThread(), &own);
  ProcessorSet processors;
  Add(own, processors);
  if (GetActiveProcessorGroupCount() == 1 || processors.size() < GetActiveProcessorCount(own.Group)) return processors;
  for (const ProcessorSet& core : Cores()) {
    if (core.front() / kGroupSize != own.Group) processors.insert(processors.end(), core.begin(), core.end());
  }
  std::ranges::sort(processors);
  return processors;
}

// Threads take the groups in turn.
void ConfineThisThread(const ProcessorSet& processors) {
  static std::atomic<size_t> turn = 0;
  const std::vector<GROUP_AFFINITY> groups = ByGroup(processors);
  if (!groups.empty()) SetThreadGroupAffinity(GetCurrentThread(), &groups[++turn % groups.size()], nullptr);
}

int CountCores(const ProcessorSet& processors) {
  const auto is_given = [&](int processor) { return std::ranges::binary_search(processors, processor); };
  const auto has_any = [&](const ProcessorSet& core) { return std::ranges::any_of(core, is_given); };
  return std::max(1, static_cast<int>(std::ranges::count_if(Cores(), has_any)));
}

// A container's quota is that of its job, in hundredths of a percent of the machine.
std::optional<double> ProcessorQuota() {
  constexpr DWORD kCapped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate{};
  QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof(rate), nullptr);
  if ((rate.ControlFlags & kCapped) != kCapped) return std::nullopt;
  return rate.CpuRate * 1e-4 * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

void NameThisThread(const char* name) {
  SetThreadDescription(GetCurrentThread(), std::wstring(name, name + std::strlen(name)).c_str());
}

// A thread needs the loader's lock to end, and the caller holds that while a DLL's static session is destroyed. The
// thread's code stays, as libraries.cc pins it.
void Dismiss(std::thread& thread) { thread.detach(); }

void CallInChildAfterFork(void (* /*function*/)()) {}

void SleepOn(std::atomic<uint32_t>& word, uint32_t seen) { WaitOnAddress(&word, &seen, sizeof(seen), INFINITE); }

void WakeAll(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

// A thread's first use of the tiles makes Windows enlarge what it saves for that thread.
bool MayUse(Extension extension) {
  constexpr DWORD64 kTiles = DWORD64{3} << 17;  // XSTATE_MASK_AMX_TILE_CONFIG and XSTATE_MASK_AMX_TILE_DATA.
  return extension == Extension::kAmx && (GetEnabledXStateFeatures() & kTiles) == kTiles;
}

std::string ExtensionsFingerprint() { return StrCat(GetEnabledXStateFeatures()); }

}  // namespace frit::os
