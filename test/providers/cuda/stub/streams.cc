// Streams, events, capture and graphs. Work runs only when the host waits for it, directly or through events, so a
// missing wait leaves it undone.

#include <algorithm>
#include <deque>
#include <thread>

#include "test/providers/cuda/stub/core.h"

namespace frit::test::stub {
namespace {

struct Task {
  std::string_view function;  // That added it.
  Work work;
};

using Graph = std::vector<Task>;

struct Capture {
  cudaStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  Graph graph;
  bool spoiled = false;
};

cudaError_t Run(const Task& task) {
  const Call call(task.function, Call::kLate);
  for (const Range range : task.work.memory) {
    if (!RequireReachable(call, "an operand", range)) return cudaErrorIllegalAddress;
  }
  const Status status = task.work.run();
  return status.ok() ? cudaSuccess : call.Refuse(cudaErrorLaunchFailure, status.message());
}

// It outlives its handle, as its work does.
struct Stream {
  void Add(Task task) {
    ends_in_kernel = task.work.is_kernel;
    capture ? capture->graph.push_back(std::move(task)) : pending.push_back(std::move(task));
  }

  size_t added() const { return done + pending.size(); }

  cudaError_t RunUntil(size_t position) {
    cudaError_t first_error = cudaSuccess;
    if (done >= position) return first_error;
    WithDeviceMemory([&] {
      for (; done < position; ++done, pending.pop_front()) {
        const cudaError_t error = Run(pending.front());
        if (first_error == cudaSuccess) first_error = error;
        clock += pending.front().work.milliseconds;
      }
    });
    return first_error;
  }

  int gpu = 0;
  std::deque<Task> pending;
  size_t done = 0;
  double clock = 0;
  bool ends_in_kernel = false;
  std::optional<Capture> capture;
};

// What an event stands for: a place in a stream.
struct Mark {
  Stream* stream;
  size_t position;
  double time = 0;
};

struct Event {
  int gpu;
  bool has_timing;
  std::shared_ptr<Mark> mark;  // Null until it is recorded.
};

struct Executable {
  int gpu;
  Graph graph;
};

auto& all_streams = *new std::list<Stream>;
auto& default_streams = *new std::map<int, Stream*>;
auto& streams = *new Handles<Stream*>("stream");
auto& events = *new Handles<Event>("event");
auto& graphs = *new Handles<Graph>("graph");
auto& executables = *new Handles<Executable>("executable graph");
thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

Stream* NewStream() { return &all_streams.emplace_back(Stream{.gpu = CurrentGpu()}); }

bool IsDefault(cudaStream_t handle) { return handle == nullptr || handle == cudaStreamLegacy; }

Stream* FindStream(const Call& call, cudaStream_t handle) {
  if (!IsDefault(handle)) {
    Stream** stream = streams.Find(call, handle);
    return stream != nullptr ? *stream : nullptr;
  }
  Stream*& stream = default_streams[CurrentGpu()];
  if (stream == nullptr) stream = NewStream();
  return stream;
}

cudaError_t Spoil(const Call& call, Capture& capture, std::string_view problem) {
  capture.spoiled = true;
  return call.Refuse(cudaErrorStreamCaptureUnsupported, problem);
}

Task Bookkeeping(const Call& call, const std::function<void()>& step) {
  const auto run = [step] {
    step();
    return OkStatus();
  };
  return {call.function(), {.run = run, .is_kernel = false}};
}

}  // namespace

cudaError_t Enqueue(const Call& call, cudaStream_t handle, Work work) {
  Stream* stream = FindStream(call, handle);
  if (stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (stream->gpu != CurrentGpu()) return call.Refuse(cudaErrorInvalidResourceHandle, "the stream is another GPU's");
  for (const Range range : work.memory) {
    if (!RequireReachable(call, "an operand", range)) return cudaErrorInvalidValue;
  }
  if (stream->capture && stream->capture->spoiled) return cudaErrorStreamCaptureInvalidated;
  if (work.overlaps && !stream->ends_in_kernel) {
    return call.Refuse(cudaErrorInvalidValue, "a dependent launch follows no kernel");
  }
  stream->Add({call.function(), std::move(work)});
  return cudaSuccess;
}

cudaError_t RequireNoCapture(const Call& call) {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  for (Stream& stream : all_streams) {
    if (!stream.capture) continue;
    Capture& capture = *stream.capture;
    if (capture.thread == std::this_thread::get_id()) {
      if (capture.mode != cudaStreamCaptureModeRelaxed) return Spoil(call, capture, "this thread is capturing");
    } else if (capture.mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal) {
      return Spoil(call, capture, "another thread is capturing in global mode");
    }
  }
  return cudaSuccess;
}

void FinishAllWork() {
  for (Stream& stream : all_streams) stream.RunUntil(stream.added());
}

double BusyMilliseconds() {
  const Call turn(__func__);
  double total = 0;
  for (const Stream& stream : all_streams) total += stream.clock;
  return total;
}

}  // namespace frit::test::stub

using namespace frit::test::stub;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  const Call call(__func__);
  if (flags != cudaStreamNonBlocking) return call.Refuse(cudaErrorInvalidValue, "the stub lacks blocking streams");
  if (call.fails()) return cudaErrorMemoryAllocation;
  streams.Create(handle, NewStream());
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return streams.Destroy(Call(__func__), handle) ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  const Call call(__func__);
  Stream* stream = FindStream(call, handle);
  if (stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (stream->capture) return Spoil(call, *stream->capture, "the stream is capturing");
  if (const cudaError_t error = RequireNoCapture(call)) return error;
  return stream->RunUntil(stream->added());
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  const Call call(__func__);
  if (call.fails()) return cudaErrorMemoryAllocation;
  events.Create(handle, {.gpu = CurrentGpu(), .has_timing = (flags & cudaEventDisableTiming) == 0});
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return events.Destroy(Call(__func__), handle) ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

cudaError_t cudaEventRecord(cudaEvent_t event_handle, cudaStream_t handle) {
  const Call call(__func__);
  Event* event = events.Find(call, event_handle);
  Stream* stream = FindStream(call, handle);
  if (event == nullptr || stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (event->gpu != stream->gpu) return call.Refuse(cudaErrorInvalidResourceHandle, "the event is another GPU's");
  if (stream->capture) return Spoil(call, *stream->capture, "the stub lacks events in graphs");
  event->mark = std::make_shared<Mark>(Mark{stream, stream->added() + 1});
  stream->Add(Bookkeeping(call, [mark = event->mark] { mark->time = mark->stream->clock; }));
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event_handle, unsigned /*flags*/) {
  const Call call(__func__);
  const Event* event = events.Find(call, event_handle);
  Stream* stream = FindStream(call, handle);
  if (event == nullptr || stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (event->mark == nullptr) return cudaSuccess;
  if (stream->capture) return Spoil(call, *stream->capture, "a capture may not depend on work outside it");
  stream->Add(Bookkeeping(call, [mark = event->mark] { mark->stream->RunUntil(mark->position); }));
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  const Call call(__func__);
  const Event* event = events.Find(call, handle);
  if (event == nullptr) return cudaErrorInvalidResourceHandle;
  if (const cudaError_t error = RequireNoCapture(call)) return error;
  return event->mark != nullptr ? event->mark->stream->RunUntil(event->mark->position) : cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Call call(__func__);
  const Event* ends[] = {events.Find(call, start), events.Find(call, end)};
  for (const Event* event : ends) {
    if (event == nullptr) return cudaErrorInvalidResourceHandle;
    if (!event->has_timing || event->mark == nullptr) {
      return call.Refuse(cudaErrorInvalidResourceHandle, "an event has no time");
    }
    if (event->mark->stream->done < event->mark->position) {
      return call.Refuse(cudaErrorNotReady, "an event has not been waited for");
    }
  }
  *milliseconds = static_cast<float>(ends[1]->mark->time - ends[0]->mark->time);
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  const Call call(__func__);
  if (IsDefault(handle)) return call.Refuse(cudaErrorStreamCaptureUnsupported, "the default stream cannot capture");
  Stream* stream = FindStream(call, handle);
  if (stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (stream->capture) return call.Refuse(cudaErrorIllegalState, "the stream is capturing");
  // A failure is one that another thread causes, as by waiting for the whole GPU.
  stream->capture = Capture{.mode = mode, .spoiled = call.fails()};
  stream->ends_in_kernel = false;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const Call call(__func__);
  *graph = nullptr;
  Stream* stream = FindStream(call, handle);
  if (stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (!stream->capture) return call.Refuse(cudaErrorIllegalState, "the stream is not capturing");
  if (stream->capture->mode != cudaStreamCaptureModeRelaxed && stream->capture->thread != std::this_thread::get_id()) {
    return call.Refuse(cudaErrorStreamCaptureWrongThread, "another thread began the capture");
  }
  Capture capture = *std::exchange(stream->capture, std::nullopt);
  stream->ends_in_kernel = false;
  if (capture.spoiled) return cudaErrorStreamCaptureInvalidated;
  graphs.Create(graph, std::move(capture.graph));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  return graphs.Destroy(Call(__func__), handle) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t handle, unsigned long long /*flags*/) {
  const Call call(__func__);
  const Graph* graph = graphs.Find(call, handle);
  if (graph == nullptr) return cudaErrorInvalidValue;
  if (call.fails()) return cudaErrorMemoryAllocation;
  executables.Create(executable, {CurrentGpu(), *graph});
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  return executables.Destroy(Call(__func__), handle) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable_handle, cudaStream_t handle) {
  const Call call(__func__);
  const Executable* executable = executables.Find(call, executable_handle);
  Stream* stream = FindStream(call, handle);
  if (executable == nullptr || stream == nullptr) return cudaErrorInvalidValue;
  if (executable->gpu != stream->gpu) return call.Refuse(cudaErrorInvalidValue, "the graph is another GPU's");
  if (stream->capture) return Spoil(call, *stream->capture, "the launch of a graph cannot be captured");
  for (const Task& task : executable->graph) stream->Add(task);
  stream->ends_in_kernel = false;
  return cudaSuccess;
}
