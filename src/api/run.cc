#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/api/devices.h"
#include "src/api/handles.h"
#include "src/api/stop_request.h"
#include "src/runtime/stop_scope.h"

using namespace frit;
using namespace frit::api;

namespace {

StatusOr<size_t> FindOutput(const Session& session, const std::string& name) {
  const std::vector<Port>& ports = session.outputs();
  const size_t index = std::ranges::find(ports, name, &Port::name) - ports.begin();
  FRIT_REQUIRE(index < ports.size(), "the model has no output '", name, "'; it gives ",
               absl::StrJoin(session.graph().output_names(), ", "));
  return index;
}

bool HasBuffer(const frit_run_options& options, const std::string& output) {
  const auto found = options.destinations.find(output);
  return found != options.destinations.end() && found->second.buffer.defined();
}

StatusOr<std::vector<Datum>> Run(const frit_session& handle, Span<const Feed> feeds, const frit_run_options& options) {
  const StopRequest should_stop(options);
  const StopScope scope(should_stop);

  const Session& session = *handle.session;
  RunOptions run = options.run;
  std::vector<Destination> destinations(options.destinations.empty() ? 0 : session.outputs().size());
  run.destinations = destinations;
  run.wanted.resize(options.requested.empty() ? 0 : session.outputs().size());
  for (const std::string& name : options.requested) {
    FRIT_ASSIGN(const size_t index, FindOutput(session, name));
    run.wanted[index] = true;
  }
  for (const auto& [name, destination] : options.destinations) {
    FRIT_ASSIGN(const size_t index, FindOutput(session, name));
    destinations[index] = destination;
    if (!run.wanted.empty()) run.wanted[index] = true;
  }
  if (std::ranges::count(run.wanted, false) == 0) run.wanted.clear();
  return handle.profile != nullptr ? handle.profile->Run(session, feeds, std::move(run)) : session.Run(feeds, run);
}

// Calls `next` with a stream of Frit's that follows one of the application's.
Status After(const char* device, void* stream, absl::FunctionRef<Status(Stream&)> next) {
  FRIT_TRY(RequirePointers({device}));
  FRIT_ASSIGN(const Provider* memory, FindDevice(device));
  if (memory == nullptr) return OkStatus();
  return WithTransferStream(*memory, [&](Stream& own) {
    FRIT_TRY(own.Follow(stream));
    return next(own);
  });
}

}  // namespace

StatusOr<std::vector<Feed>> api::MakeFeeds(const char* const* names, const frit_value* const* inputs, size_t count) {
  std::vector<Feed> feeds(count);
  for (size_t i = 0; i < count; ++i) {
    FRIT_REQUIRE(names && inputs && names[i] && inputs[i], "input ", i, " or its name is NULL");
    feeds[i] = {names[i], &inputs[i]->datum};
  }
  return feeds;
}

frit_status* frit_run_options_create(frit_run_options** options) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({options}));
    *options = new frit_run_options;
    return OkStatus();
  });
}

void frit_run_options_free(frit_run_options* options) { delete options; }

frit_status* frit_run_options_set_stop(frit_run_options* options, int (*should_stop)(void*), void* user) {
  return Change(options, [&] {
    options->should_stop = should_stop;
    options->user = user;
    return OkStatus();
  });
}

frit_status* frit_run_options_set_timeout(frit_run_options* options, double seconds) {
  return Change(options, [&] {
    FRIT_REQUIRE(seconds >= 0, "the timeout is ", seconds, " seconds; expected zero or more");
    options->timeout = seconds;
    return OkStatus();
  });
}

frit_status* frit_run_options_request_output(frit_run_options* options, const char* output) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({output}));
    options->requested.emplace_back(output);
    return OkStatus();
  });
}

frit_status* frit_run_options_set_output_device(frit_run_options* options, const char* output, const char* device) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({output, device}));
    FRIT_ASSIGN(const Provider* memory, FindDevice(device));
    options->destinations[output] = {memory};
    return OkStatus();
  });
}

frit_status* frit_run_options_set_output_buffer(frit_run_options* options, const char* output,
                                                const frit_value* buffer) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({output}));
    FRIT_TRY(RequireKind(buffer, Kind::kTensor));
    const Tensor& tensor = buffer->datum.tensor();
    FRIT_REQUIRE(tensor.dtype() != kString, "a buffer cannot hold strings");
    FRIT_TRY(Annotate(RequireWritable(buffer), StrCat("the buffer for '", output, "'")));
    options->destinations[output] = {tensor.device(), tensor};
    return OkStatus();
  });
}

frit_status* frit_run_options_set_stream(frit_run_options* options, void* stream, int asynchronous) {
  return Change(options, [&] {
    options->run.stream = stream;
    options->run.asynchronous = asynchronous != 0;
    return OkStatus();
  });
}

frit_status* frit_session_run(const frit_session* session, const char* const* names, const frit_value* const* inputs,
                              size_t count, frit_value** outputs, size_t output_count) {
  return frit_session_run_with(session, nullptr, names, inputs, count, outputs, output_count);
}

frit_status* frit_session_run_with(const frit_session* session, const frit_run_options* options,
                                   const char* const* names, const frit_value* const* inputs, size_t count,
                                   frit_value** outputs, size_t output_count) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session}));
    FRIT_REQUIRE(output_count == session->outputs.size(), "the model has ", session->outputs.size(),
                 " outputs, but there is room for ", output_count);
    if (output_count > 0) FRIT_TRY(RequirePointers({outputs}));
    FRIT_ASSIGN(const std::vector<Feed> feeds, MakeFeeds(names, inputs, count));
    static const frit_run_options defaults;
    const bool is_plain = options == nullptr && session->profile == nullptr;
    FRIT_ASSIGN(std::vector<Datum> results,
                is_plain ? session->session->Run(feeds) : Run(*session, feeds, options ? *options : defaults));
    absl::InlinedVector<std::unique_ptr<frit_value>, 4> handles(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      const bool is_callers = options != nullptr && HasBuffer(*options, session->session->outputs()[i].name);
      handles[i] = std::make_unique<frit_value>(
          frit_value::Sharing(std::move(results[i]), is_callers ? frit_value::kLent : frit_value::kReadOnly));
    }
    for (size_t i = 0; i < output_count; ++i) outputs[i] = handles[i].release();
    return OkStatus();
  });
}

frit_status* frit_session_synchronize(const frit_session* session) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session}));
    return session->session->Synchronize();
  });
}

frit_status* frit_stream_order(const char* device, void* producer, void* consumer) {
  return Guard([&] { return After(device, producer, [&](Stream& own) { return own.Precede(consumer); }); });
}

frit_status* frit_stream_synchronize(const char* device, void* stream) {
  return Guard([&] { return After(device, stream, [](Stream& own) { return own.Synchronize(); }); });
}
