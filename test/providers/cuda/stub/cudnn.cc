// cuDNN's graph API. Its engines differ in their notes, their speed and what they give, as the real ones do.

#include <algorithm>
#include <ranges>

#include "test/providers/cuda/stub/cudnn_descriptors.h"

namespace frit::test::stub {
namespace {

constexpr size_t kWorkspaceAlignment = 16;

// The graphs that an engine takes.
enum class Takes : uint8_t {
  kBare,        // A convolution alone.
  kFixedForms,  // That, or followed by an optional residual, a bias and an optional Relu, in this order.
  kFloat32,     // Those, in float32.
  kAttention,
  kAnything,
};

struct Engine {
  Takes takes = Takes::kFixedForms;
  std::vector<cudnnBackendNumericalNote_t> notes;
  float milliseconds = 0;
  int64_t workspace_bytes = 0;
  DnnQuirks quirks;
  bool compiles = false;
  bool plans = true;  // An engine may be suggested, and refuse only when its plan is finalised.
  cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
};

// In the heuristic's order. Any that Frit must not use is far off, so that its use shows.
const std::vector<Engine>& Engines() {
  constexpr DnnQuirks kWrong = {.error = 0.5};
  static const auto& engines = *new std::vector<Engine>{
      {.notes = {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, .quirks = kWrong},
      {.notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}, .quirks = kWrong},
      {.notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}, .quirks = kWrong},
      {.notes = {CUDNN_NUMERICAL_NOTE_FFT}, .quirks = kWrong},
      {.notes = {CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4}, .quirks = kWrong},
      {.workspace_bytes = int64_t{1} << 40},
      {.plans = false},
      // No note gives this one away.
      {.takes = Takes::kAttention, .milliseconds = 0.0625, .quirks = kWrong, .compiles = true},
      {.takes = Takes::kAnything,
       .milliseconds = 0.125,
       .workspace_bytes = 64,
       .quirks = {.error = 0x1p-20},
       .compiles = true},
      {.takes = Takes::kFloat32,
       .notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
       .milliseconds = 1,
       .quirks = {.tf32 = true}},
      {.milliseconds = 1, .workspace_bytes = 1024},
      {.milliseconds = 0.25, .quirks = {.drops_nan = true}},
      {.milliseconds = 0.5, .workspace_bytes = 2048},
      {.takes = Takes::kBare,
       .notes = {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP},
       .milliseconds = 8,
       .mode = CUDNN_HEUR_MODE_FALLBACK}};
  return engines;
}

bool HasFixedForm(Span<const DnnOperation> operations) {
  const auto drop = [&](DnnOperation::Kind kind) {
    const bool is_last = operations.back().kind == kind;
    if (is_last) operations = operations.first(operations.size() - 1);
    return is_last;
  };
  if (operations.size() > 1) {
    drop(DnnOperation::kRelu);
    const Shape& bias = operations.back().inputs.back().shape;
    if (ElementCount(bias) != bias[1] || !drop(DnnOperation::kAdd)) return false;
    drop(DnnOperation::kAdd);
  }
  return operations.size() == 1 && operations[0].kind != DnnOperation::kAttend;
}

bool IsSuggested(const Engine& engine, const DnnObject& heuristic) {
  const DnnOperations& operations = heuristic.operations;
  if (engine.mode != heuristic.One<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE)) return false;
  if (engine.mode == CUDNN_HEUR_MODE_A && !machine().has_fast_engines) return false;
  if (engine.takes == Takes::kAnything) return true;
  if (engine.takes == Takes::kAttention) return operations[0].kind == DnnOperation::kAttend;
  return HasFixedForm(operations) && (engine.takes != Takes::kBare || operations.size() == 1) &&
         (engine.takes != Takes::kFloat32 || operations[0].inputs[0].dtype == kFloat32);
}

struct Context {
  int gpu;
  cudaStream_t stream = nullptr;
};

auto& contexts = *new Handles<Context>("cuDNN handle", /*immortal=*/true);

Context* FindContext(const Call& call, const void* handle) {
  Context* context = contexts.Find(call, handle);
  if (context == nullptr || context->gpu == CurrentGpu()) return context;
  return call.Refuse(nullptr, "the handle is another GPU's");
}

// One call of cudnnBackendGetAttribute.
struct Query {
  template <class T>
  cudnnStatus_t Answer(cudnnBackendAttributeType_t own_type, const std::vector<T>& answer) const {
    if (type != own_type) return call.Refuse(CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "the type is ", own_type);
    *count = std::min(most, std::ssize(answer));
    std::copy_n(answer.begin(), *count, static_cast<T*>(values));
    return CUDNN_STATUS_SUCCESS;
  }

  // Fills in a descriptor of the caller's for each engine.
  cudnnStatus_t Answer(cudnnBackendDescriptorType_t part_type, const std::vector<size_t>& engines) const {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) return call.Refuse(CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "wrong type");
    // The real heuristic counts more results than it then gives.
    *count = most == 0 ? std::ssize(engines) + 1 : std::min(most, std::ssize(engines));
    for (int64_t n = 0; n < std::min(most, *count); ++n) {
      DnnObject* part = DnnObjects().Find(call, static_cast<void**>(values)[n]);
      if (part == nullptr || part->type != part_type || part->finalized) {
        return call.Refuse(CUDNN_STATUS_BAD_PARAM, "a result needs a new descriptor of type ", part_type);
      }
      *part = {.type = part_type,
               .finalized = true,
               .parts = {handle},
               .operations = object.operations,
               .engine = engines[n]};
    }
    return CUDNN_STATUS_SUCCESS;
  }

  const Call& call;
  const void* handle;
  const DnnObject& object;
  cudnnBackendAttributeType_t type;
  int64_t most;
  int64_t* count;
  void* values;
};

cudnnStatus_t FinalizePlan(const Call& call, DnnObject& plan) {
  const Engine& engine = Engines()[plan.engine];
  plan.gpu = CurrentGpu();
  if (RequireNoCapture(call) != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  if (engine.compiles) const Call compilation("cuDNN's compiler");
  return engine.plans ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

// Holds a variant pack to the plan, and makes its work.
StatusOr<Work> WorkOf(const Call& call, const DnnObject& plan, const DnnObject& pack) {
  const Engine& engine = Engines()[plan.engine];
  const auto ids = pack.All<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.All<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  std::map<int64_t, void*> addresses;
  for (size_t n = 0; n < ids.size(); ++n) FRIT_REQUIRE(addresses.emplace(ids[n], pointers[n]).second, "an id repeats");
  const std::map<int64_t, DnnTensor> tensors = BoundTensors(plan.operations);
  FRIT_REQUIRE(std::ranges::equal(std::views::keys(addresses), std::views::keys(tensors)),
               "the ids are not the graph's");

  const DnnTensor& result = plan.operations.back().output;
  void* workspace = pack.One<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const Range written = {addresses[result.id], result.bytes()}, scratch = {workspace, size_t(engine.workspace_bytes)};
  Work work{.milliseconds = engine.milliseconds};
  if (scratch.bytes > 0) {
    FRIT_REQUIRE(RequireReachable(call, "the workspace", scratch, kWorkspaceAlignment), "bad workspace");
    work.memory.push_back(scratch);
  }
  // A value is read from the host during the call.
  const auto scalars = std::make_shared<std::list<float>>();
  for (const auto& [id, tensor] : tensors) {
    if (tensor.by_value) {
      FRIT_REQUIRE(!WasAllocated(addresses[id]), "tensor ", id, " is passed by value, so it must be on the host");
      addresses[id] = &scalars->emplace_back(*static_cast<const float*>(addresses[id]));
      continue;
    }
    const Range range = {addresses[id], tensor.bytes()};
    FRIT_REQUIRE(RequireReachable(call, "a tensor", range, tensor.alignment), "bad address for tensor ", id);
    FRIT_REQUIRE(!Overlap(range, scratch) && (id == result.id || !Overlap(range, written)), "tensor ", id,
                 " is overwritten");
    work.memory.push_back(range);
  }
  work.run = [operations = plan.operations, addresses, scalars, workspace, &engine] {
    std::fill_n(static_cast<uint8_t*>(workspace), engine.workspace_bytes, 0xff);
    ComputeGraph(operations, addresses, engine.quirks);
    return OkStatus();
  };
  return work;
}

}  // namespace
}  // namespace frit::test::stub

using namespace frit::test::stub;

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the stub's error"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const Call call(__func__);
  if (RequireNoCapture(call) != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  if (call.fails()) return CUDNN_STATUS_NOT_INITIALIZED;
  contexts.Create(handle, {.gpu = CurrentGpu()});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  const Call call(__func__);
  Context* context = FindContext(call, handle);
  if (context == nullptr) return CUDNN_STATUS_BAD_PARAM;
  context->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  const Call call(__func__);
  if (call.fails()) return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  DnnObjects().Create(handle, {.type = type});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  const Call call(__func__);
  return DnnObjects().Destroy(call, handle) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  const Call call(__func__);
  DnnObject* object = DnnObjects().Find(call, handle);
  if (object == nullptr || !SetAttribute(call, *object, name, type, count, values)) return CUDNN_STATUS_BAD_PARAM;
  const bool is_foreign = type == CUDNN_TYPE_HANDLE && FindContext(call, object->One<void*>(name)) == nullptr;
  return is_foreign ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  const Call call(__func__);
  DnnObject* object = DnnObjects().Find(call, handle);
  if (object == nullptr || !Finalize(call, *object)) return CUDNN_STATUS_BAD_PARAM;
  if (call.fails()) return CUDNN_STATUS_NOT_SUPPORTED;
  const bool is_plan = object->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  const cudnnStatus_t status = is_plan ? FinalizePlan(call, *object) : CUDNN_STATUS_SUCCESS;
  object->finalized = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most, int64_t* count, void* values) {
  const Call call(__func__);
  const std::map<cudnnBackendAttributeName_t, cudnnBackendDescriptorType_t> owners = {
      {CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR},
      {CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR},
      {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_BACKEND_ENGINE_DESCRIPTOR},
      {CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_BACKEND_ENGINE_DESCRIPTOR},
      {CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR}};
  if (!owners.contains(name)) return call.Refuse(CUDNN_STATUS_BAD_PARAM, "the stub cannot give attribute ", name);
  const DnnObject* object = FindFinalized(call, handle, owners.at(name));
  if (object == nullptr) return CUDNN_STATUS_BAD_PARAM;
  const Query query = {call, handle, *object, type, most, count, values};
  const Engine& engine = Engines()[object->engine];
  switch (name) {
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      return query.Answer(CUDNN_BACKEND_ENGINE_DESCRIPTOR, {object->engine});
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return query.Answer(CUDNN_TYPE_NUMERICAL_NOTE, engine.notes);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return query.Answer(CUDNN_TYPE_BEHAVIOR_NOTE,
                          std::vector(engine.compiles ? 1 : 0, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return query.Answer(CUDNN_TYPE_INT64, std::vector{engine.workspace_bytes});
    default:
      std::vector<size_t> suggested;
      for (size_t n = 0; n < Engines().size(); ++n) {
        if (IsSuggested(Engines()[n], *object)) suggested.push_back(n);
      }
      return query.Answer(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, suggested);
  }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  const Call call(__func__);
  const Context* context = FindContext(call, handle);
  DnnObject* plan = FindFinalized(call, plan_handle, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  const DnnObject* pack = FindFinalized(call, pack_handle, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  if (context == nullptr || plan == nullptr || pack == nullptr) return CUDNN_STATUS_BAD_PARAM;
  if (plan->gpu != context->gpu) return call.Refuse(CUDNN_STATUS_BAD_PARAM, "the plan is another GPU's");
  auto work = WorkOf(call, *plan, *pack);
  if (!work.ok()) return call.Refuse(CUDNN_STATUS_BAD_PARAM, work.status().message());
  if (call.fails()) return CUDNN_STATUS_NOT_SUPPORTED;
  // The first run loads the kernel.
  if (!std::exchange(plan->has_run, true) && RequireNoCapture(call) != cudaSuccess) {
    return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  }
  // A plan owns the kernel that it compiled, so it must outlive the work and every graph that holds that.
  if (Engines()[plan->engine].compiles) {
    work->run = [run = work->run, plan_handle] {
      return DnnObjects().Find(Call("cudnnBackendExecute", Call::kLate), plan_handle) ? run() : frit::OkStatus();
    };
  }
  const bool added = Enqueue(call, context->stream, *std::move(work)) == cudaSuccess;
  return added ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}
