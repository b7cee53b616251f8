#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "src/provider/provider.h"

// The stub runtime stands in for NVIDIA's libraries at link time, so that providers/cuda/gpu runs without a GPU.
// It holds each call to the rules in NVIDIA's manuals, and does the work as late as they allow. This is the side that
// tests see; core.h is for the files that define NVIDIA's functions.
namespace frit::test::stub {

// What the stub pretends to be. Change it while no other thread is in a call.
struct Machine {
  int driver_version = 13000;
  int gpus = 2;
  int capability = 90;
  int built_for = 90;  // The architecture of Frit's kernels.
  size_t memory_bytes = size_t{1} << 30;
  int cache_bytes = 64 << 10;     // L2.
  float kernel_milliseconds = 0;  // What each of Frit's own takes.
  bool has_fast_engines = true;   // Otherwise cuDNN suggests only a slow one, for bare convolutions.
  // Functions that fail though they are called rightly, as for a lack of support or of resources.
  std::set<std::string, std::less<>> failing;
};

Machine& machine();

// How often the function has been called since Reset.
int Calls(std::string_view function);
// The rules that were broken since the last time, each as "function: problem".
std::vector<std::string> TakeReports();
// How many objects of each kind have been created and not destroyed.
std::map<std::string, int> LiveObjects();
// What all work so far has taken, by the stub's own clock.
double BusyMilliseconds();
// Whether any thread has had a context on this GPU since Reset. A real one takes hundreds of megabytes.
bool HasContext(int gpu);
// Fails the test if there is any of either.
void ExpectNoReportsOrLeaks();
// Restores the machine, and forgets calls and reports.
void Reset();

// What the real module's entry point gives.
StatusOr<std::shared_ptr<const Provider>> OpenProvider(int ordinal = 0);

}  // namespace frit::test::stub
