#include "providers/cuda/gpu/dnn_graph.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <tuple>
#include <utility>

#include "providers/cuda/gpu/calls.h"
#include "providers/cuda/layout.h"

namespace frit::cuda {
namespace {

using Attribute = DnnDescriptor::Attribute;

cudnnDataType_t TypeOf(DataType dtype) {
  if (dtype == kFloat32) return CUDNN_DATA_FLOAT;
  return dtype == kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

DnnDescriptor MakeTensor(int64_t id, DataType dtype, const Shape& shape, const Shape& strides,
                         std::vector<Attribute> more = {}) {
  more.insert(more.end(), {{CUDNN_ATTR_TENSOR_UNIQUE_ID, id},
                           {CUDNN_ATTR_TENSOR_DATA_TYPE, TypeOf(dtype)},
                           {CUDNN_ATTR_TENSOR_DIMENSIONS, shape},
                           {CUDNN_ATTR_TENSOR_STRIDES, strides},
                           {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kVectorBytes}}});
  return DnnDescriptor::Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR, more);
}

bool Allows(const EngineFilter& filter, cudnnBackendNumericalNote_t note) {
  // cuDNN has no note for TF32: such an engine is only said to use tensor cores.
  if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return filter.tensor_cores;
  // The others are narrower inputs or sums, atomic additions, and FFT and Winograd, which lose digits and spread an
  // infinity as NaN.
  return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
}

StatusOr<bool> Allows(const EngineFilter& filter, const DnnDescriptor& configuration) {
  FRIT_ASSIGN(const auto engine, configuration.Parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  FRIT_ASSIGN(const auto notes, engine.at(0).Values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                                 CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  FRIT_ASSIGN(const auto habits, engine.at(0).Values<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                                 CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  return std::ranges::all_of(notes, [&](auto note) { return Allows(filter, note); }) &&
         (filter.compiled || std::ranges::count(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0);
}

StatusOr<std::vector<DnnDescriptor>> RankEngines(const DnnDescriptor& graph, cudnnBackendHeurMode_t mode) {
  const auto ranking =
      DnnDescriptor::Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                          {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph}, {CUDNN_ATTR_ENGINEHEUR_MODE, mode}});
  FRIT_ASSIGN(const int64_t count, ranking.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  return ranking.Parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

// A session in a static variable outlives the statics of the libraries that cuDNN loads for its first plan. Exit
// handlers run latest first, so one that is added after that plan tells when they are about to go.
bool IsExiting() {
  static std::atomic<bool> exiting = false;
  [[maybe_unused]] static const int added = std::atexit([] { exiting = true; });
  return exiting;
}

}  // namespace

class DnnGraph::PlanProduct final : public Product {
 public:
  PlanProduct(const DnnGraph& graph, int ordinal, DnnDescriptor plan, size_t workspace_bytes)
      : ids_(graph.bound_ids_),
        scalar_(graph.scalar_),
        ordinal_(ordinal),
        workspace_bytes_(workspace_bytes),
        plan_(std::make_unique<DnnDescriptor>(std::move(plan))) {
    IsExiting();  // Starts to watch.
  }

  ~PlanProduct() override {
    if (IsExiting()) std::ignore = plan_.release();
    if (plan_ == nullptr) return;
    const UsingGpu gpu(ordinal_);  // A compiled kernel is unloaded.
    plan_ = nullptr;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  Status Enqueue(Queue& queue, const ProductOperands& operands) const override {
    // cuDNN takes the alignment on trust.
    if (AddressAlignment(operands.a, operands.b, operands.c, operands.bias, operands.d) < kVectorBytes) {
      return Check(CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
    }
    const void* const by_id[] = {nullptr, operands.a, operands.b, operands.c, operands.bias, operands.d, &scalar_};
    std::vector<const void*> addresses;
    for (const int64_t id : ids_) addresses.push_back(by_id[id]);
    const UsingGpu gpu(ordinal_);
    const auto pack =
        DnnDescriptor::Make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                            {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids_},
                             {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, Span<const void* const>(addresses)},
                             {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<const void*>(operands.workspace)}});
    FRIT_TRY(pack.status());
    auto& gpu_queue = static_cast<GpuQueue&>(queue);
    return gpu_queue.dnn().With([&](cudnnHandle_t dnn) {
      // Not known to end in a kernel of this stream: cuDNN may run groups on streams of its own, and join them.
      FRIT_TRY(Check(cudnnSetStream(dnn, gpu_queue.Stream())));
      const std::scoped_lock lock(mutex_);
      return Check(cudnnBackendExecute(dnn, plan_->get(), pack.get()));
    });
  }

 private:
  Shape ids_;
  alignas(kVectorBytes) float scalar_;
  int ordinal_;
  size_t workspace_bytes_;
  std::unique_ptr<DnnDescriptor> plan_;
  mutable std::mutex mutex_;  // Two threads cannot launch one plan at once, even with a handle each.
};

DnnDescriptor DnnGraph::Operand(Slot slot, DataType dtype, const Shape& shape, const Shape& strides) {
  bound_ids_.push_back(slot);
  return MakeTensor(slot, dtype, shape, strides);
}

DnnDescriptor DnnGraph::Intermediate(const Shape& shape, const Shape& strides) {
  return MakeTensor(++last_id_, kFloat32, shape, strides, {{CUDNN_ATTR_TENSOR_IS_VIRTUAL, true}});
}

DnnDescriptor DnnGraph::Scalar(float value) {
  scalar_ = value;
  bound_ids_.push_back(kScalarId);
  return MakeTensor(kScalarId, kFloat32, Shape(4, 1), Shape(4, 1), {{CUDNN_ATTR_TENSOR_IS_BY_VALUE, true}});
}

void DnnGraph::Add(cudnnBackendDescriptorType_t operation, const std::vector<Attribute>& attributes) {
  operations_.push_back(DnnDescriptor::Make(operation, attributes));
}

StatusOr<Products> DnnGraph::Plan(Dnn& dnn, const EngineFilter& filter, size_t count) const {
  const UsingGpu gpu(dnn.ordinal());
  Products plans;
  const auto add_plans = [&](cudnnHandle_t handle, cudnnBackendHeurMode_t mode) {
    const auto graph =
        DnnDescriptor::Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                            {{CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_}, {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle}});
    FRIT_ASSIGN(const auto configurations, RankEngines(graph, mode));
    for (const DnnDescriptor& configuration : configurations) {
      if (plans.size() == count) break;
      FRIT_ASSIGN(const bool allowed, Allows(filter, configuration));
      if (!allowed) continue;
      // Only this tells whether the engine takes the graph.
      const auto plan = DnnDescriptor::Make(
          CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
          {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle}, {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration}});
      const auto bytes = plan.Values<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1);
      // The next engine may give other bits, so what comes and goes must not choose it.
      if (absl::IsResourceExhausted(bytes.status())) return bytes.status();
      if (!bytes.ok() || std::cmp_greater(bytes->at(0), filter.workspace_bytes)) continue;
      plans.push_back(std::make_shared<PlanProduct>(*this, dnn.ordinal(), plan, bytes->at(0)));
    }
    return plans.empty() ? Check(CUDNN_STATUS_NOT_SUPPORTED) : OkStatus();
  };
  FRIT_TRY(dnn.With([&](cudnnHandle_t handle) {
    Status status = add_plans(handle, CUDNN_HEUR_MODE_A);
    if (absl::IsUnimplemented(status) && filter.last_resorts) return add_plans(handle, CUDNN_HEUR_MODE_FALLBACK);
    return status;
  }));
  return plans;
}

}  // namespace frit::cuda
