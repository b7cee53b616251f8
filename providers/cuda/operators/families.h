#pragma once

#include "providers/cuda/layout.h"
#include "providers/cuda/stream.h"
#include "src/provider/activation.h"
#include "src/provider/kernel_table.h"

// One function per file of operators. Each turns shapes into a kernel's arguments; a step adds the addresses.
// Element types are not checked here but against supported.h.
namespace frit::cuda {

void AddAttention(KernelTable& table, const Device& device);
void AddBlockQuantized(KernelTable& table, const Device& device);
void AddChains(KernelTable& table, const Device& device);
void AddCheckOverflow(KernelTable& table);
void AddConvolutions(KernelTable& table, const Device& device);
void AddDecoding(KernelTable& table);
void AddDynamicLstm(KernelTable& table, const Device& device);
void AddElementwise(KernelTable& table);
void AddIndexing(KernelTable& table);
void AddIntegerProducts(KernelTable& table, const Device& device);
void AddMovement(KernelTable& table);
void AddNormalizations(KernelTable& table);
void AddProducts(KernelTable& table, const Device& device);
void AddQuantized(KernelTable& table);
void AddRecurrent(KernelTable& table, const Device& device);
void AddReductions(KernelTable& table);
void AddRemapping(KernelTable& table);
void AddResampling(KernelTable& table, const Device& device);
void AddSampling(KernelTable& table);
void AddSelection(KernelTable& table);

// Lets a float32 normalisation write the half type that its only reader casts to.
Status RoundInNormalizations(Graph& graph, const Provider* provider, RewriteLog& log);
// Marks the float32 GEMMs, convolutions and attention that the caller lets run on tensor cores. It comes last, as other
// rewrites do not know the mark.
void MarkTf32(Graph& graph, const Provider* provider, const RewriteOptions& options, RewriteLog& log);
bool UsesTf32(const Node& node);
// Likewise marks the convolutions and attention whose tuning may compile kernels and change how results are rounded.
void MarkMaxAutotune(Graph& graph, const Provider* provider, const RewriteOptions& options);
bool UsesMaxAutotune(const Node& node);
// Compiles the kernels of the graph's chains side by side, before Compile asks for them one at a time.
void PrecompileChains(const Graph& graph, const Provider* provider, const Device& device);

Function FunctionOf(const Activation& activation);
// For what a kernel or a step keeps. It waits for the copy.
StatusOr<Buffer> Upload(const Device& device, const void* data, size_t bytes);
// The same, with the axes in this order.
StatusOr<Buffer> UploadTransposed(const Device& device, const Tensor& tensor, const Shape& permutation);

// For one of kElementTypes.
constexpr Element ElementOf(DataType dtype) {
  switch (dtype) {
    case kFloat16:
      return Element::kFloat16;
    case kBFloat16:
      return Element::kBFloat16;
    case kInt32:
      return Element::kInt32;
    case kInt64:
      return Element::kInt64;
    case kUint8:
      return Element::kUint8;
    case kInt8:
      return Element::kInt8;
    case kBool:
      return Element::kBool;
    default:
      return Element::kFloat32;
  }
}

}  // namespace frit::cuda
