#pragma once

#include <gtest/gtest.h>

#include <source_location>
#include <string>
#include <string_view>

#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {

enum class Backend : uint8_t {
  kEmulated,
  kAwkward,  // Emulated, with misaligned operands, grids of 3 blocks at most and a library that has no epilogues.
  kStub,     // providers/cuda/gpu on the stub runtime. Skipped without the CUDA toolkit.
  kGpu,      // Skipped where the module does not load.
};

inline constexpr DataType kRealTypeList[] = {kFloat32, kFloat16, kBFloat16};

// The fixture of every test that runs the CUDA provider.
class Cuda : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;
  void TearDown() override;

  // The CUDA provider, then the CPU.
  SessionOptions Options() const;

  // Runs the nodes in `body` wholly on the provider, and holds the results, named in `outputs`, against the CPU's.
  // Floats may differ by `slack` times ToleranceOf their type.
  void ExpectSameAsCpu(std::string_view body, const Inputs& inputs, std::string_view outputs = "y", double slack = 1,
                       std::source_location caller = std::source_location::current()) const;

  std::shared_ptr<const Provider> provider_;
};

// What two roundings to the type explain.
double ToleranceOf(DataType dtype);

// A model with these nodes, whose inputs have the types and shapes of `inputs`.
std::string ModelOf(std::string_view body, const Inputs& inputs, std::string_view outputs = "y");

// The operators that compute on the CPU in each run, separated by spaces.
std::string OperatorsOnCpu(const Graph& graph);

}  // namespace frit::test
