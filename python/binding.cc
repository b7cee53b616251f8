// frit._core: frit.hpp as Python sees it. Conversions and ONNX Runtime's interface are written in Python, on top.
#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <ctime>

#include "frit/frit.hpp"
#include "python/arrays.h"
#include "python/capsule.h"
#include "python/gil.h"

namespace nb = nanobind;
using namespace frit;
using namespace frit::python;

namespace {

struct Flag {
  std::atomic<bool> raised = false;
};

// Lets Python's signal handlers run while work goes on without the GIL.
class SignalWatch {
 public:
  // Whether a handler has raised an exception.
  bool Interrupted() {
    if (interrupted_ || Now() < next_look_) return interrupted_;
    // Handlers run only on the main thread, so no other need wait for the GIL.
    if (syscall(SYS_gettid) == getpid()) {
      const nb::gil_scoped_acquire gil;
      interrupted_ = PyErr_CheckSignals() != 0;
    }
    next_look_ = Now() + kInterval;
    return interrupted_;
  }

  // Runs `work` without the GIL. A handler's exception takes the place of its result.
  template <class Work>
  auto Run(const Work& work) {
    try {
      const GilRelease release;
      auto result = work();
      if (!interrupted_) return result;
    } catch (const Error&) {
      if (!interrupted_) throw;
    }
    throw nb::python_error();
  }

 private:
  static constexpr std::chrono::milliseconds kInterval{100};

  // It is read before every node, and this clock takes a fifth of the time of steady_clock.
  static std::chrono::nanoseconds Now() {
    timespec time = {};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  std::chrono::nanoseconds next_look_ = Now() + kInterval;
  bool interrupted_ = false;
};

std::vector<Value> Run(const Session& session, const Inputs& inputs, RunOptions& options, const Flag* stop) {
  SignalWatch watch;
  options.SetStop([&] { return (stop != nullptr && stop->raised) || watch.Interrupted(); });
  return watch.Run([&] { return session.Run(inputs, options); });
}

// A run of all outputs, from arrays to objects. None if an input needs converting.
nb::object RunArrays(const Session& session, const nb::dict& feeds, const Converter& converter) {
  Inputs inputs;
  for (const auto [name, given] : feeds) {
    std::string key;
    std::optional<Value> value = converter.Share(given);
    if (!value || !nb::try_cast(name, key)) return nb::none();
    inputs.emplace(std::move(key), *std::move(value));
  }
  RunOptions options;
  nb::list results;
  for (const Value& value : Run(session, inputs, options, nullptr)) results.append(converter.ToObject(value));
  return results;
}

void TranslateError(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("frit._errors").attr("type_for")(static_cast<int>(error.code()));
    PyErr_SetObject(type.ptr(), Text(error.what()).ptr());
  }
}

std::string Bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

const char* FolderOrNull(const nb::bytes& folder) { return folder.size() > 0 ? folder.c_str() : nullptr; }

int ExportElements(PyObject* self, Py_buffer* view, int flags) {
  const Value& value = *nb::inst_ptr<Value>(self);
  if (value.device() != "cpu") {
    PyErr_SetString(PyExc_BufferError, "the tensor is on a device");
    return -1;
  }
  const auto size = static_cast<Py_ssize_t>(value.count() * frit_dtype_size(value.dtype()));
  return PyBuffer_FillInfo(view, self, const_cast<void*>(value.data()), size, value.is_read_only() ? 1 : 0, flags);
}

void* Pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

void BindValues(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(ExportElements)}, {0, nullptr}};
  nb::class_<Value>(module, "Value", nb::type_slots(slots))
      .def(nb::init<>())
      .def_static("borrow", Borrow)
      .def_static("borrow_on",
                  [](const std::string& device, int dtype, uintptr_t address, const std::vector<int64_t>& shape) {
                    return Value::Wrap(static_cast<frit_dtype>(dtype), Pointer(address), shape, /*read_only=*/false,
                                       nullptr, device);
                  })
      .def_static("from_capsule", FromCapsule)
      .def("to_capsule", ToCapsule)
      .def_static("allocate",
                  [](const std::string& device, int dtype, const std::vector<int64_t>& shape) {
                    return Value::Allocate(static_cast<frit_dtype>(dtype), shape, device);
                  })
      .def("assign", &Value::Assign, WithoutGil())
      .def("copy_to", &Value::CopyTo, WithoutGil())
      .def_prop_ro("device", &Value::device)
      .def_prop_ro("address", [](const Value& value) { return reinterpret_cast<uintptr_t>(value.data()); })
      .def_static("of_strings", StringsOf)
      .def_static("of_items", Value::Sequence)
      .def_static("of_entries", Value::Map)
      .def_prop_ro("kind", [](const Value& value) { return static_cast<int>(value.kind()); })
      .def_prop_ro("dtype", [](const Value& value) { return static_cast<int>(value.dtype()); })
      .def_prop_ro("shape", &Value::shape)
      .def_prop_ro("count", &Value::count)
      .def("copy_strings", CopyStrings)
      .def("item", &Value::item)
      .def("entries", &Value::entries);

  nb::class_<Converter>(module, "Converter")
      .def(nb::init<nb::object, nb::dict, nb::object>())
      .def("share", &Converter::Share, nb::arg().none())
      .def("to_object", &Converter::ToObject);

  module.def("are_on_host", [](const nb::dict& values) {
    bool result = true;
    for (const auto [name, value] : values) result = result && nb::cast<const Value&>(value).device() == "cpu";
    return result;
  });
  module.def("memory_at", [](uintptr_t address, Py_ssize_t size) {
    return nb::steal(PyMemoryView_FromMemory(static_cast<char*>(Pointer(address)), size, PyBUF_WRITE));
  });
  module.def(
      "order_streams",
      [](const std::string& device, uintptr_t producer, uintptr_t consumer) {
        OrderStreams(device, Pointer(producer), Pointer(consumer));
      },
      WithoutGil());
  module.def(
      "synchronize_stream",
      [](const std::string& device, uintptr_t stream) { SynchronizeStream(device, Pointer(stream)); }, WithoutGil());
}

void BindOptions(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def("add_provider",
           [](Options& options, const nb::bytes& name, const std::map<std::string, std::string>& settings) {
             options.AddProvider(Bytes(name), settings);
           })
      .def("set_strict", [](Options& options, bool strict) { options.SetStrict(strict); })
      .def("set_memory_limit",
           [](Options& options, size_t host, size_t device) { options.SetMemoryLimit(host, device); })
      .def("set_kv_cache_limit", [](Options& options, size_t bytes) { options.SetKvCacheLimit(bytes); })
      .def("set_max_autotune", [](Options& options, bool enabled) { options.SetMaxAutotune(enabled); })
      .def("set_flush_denormals", [](Options& options, bool enabled) { options.SetFlushDenormals(enabled); })
      .def("set_weight_cache", [](Options& options, const nb::bytes& folder) { options.SetWeightCache(Bytes(folder)); })
      .def("set_skip_padding", [](Options& options, bool enabled) { options.SetSkipPadding(enabled); })
      .def("set_threads", [](Options& options, int threads) { options.SetThreads(threads); })
      .def("set_tf32", [](Options& options, bool enabled) { options.SetTf32(enabled); })
      .def("set_precision", [](Options& options, int dtype) { options.SetPrecision(static_cast<frit_dtype>(dtype)); })
      .def("keep_float32", [](Options& options, const std::string& name) { options.KeepFloat32(name); })
      .def("set_seed", [](Options& options, uint64_t seed) { options.SetSeed(seed); })
      .def("override_dims", [](Options& options, const std::string& key, bool is_denotation,
                               int64_t extent) { options.OverrideDims(key, is_denotation, extent); })
      .def("set_initializer", [](Options& options, const std::string& name, const Value& value,
                                 bool required) { options.SetInitializer(name, value, required); })
      .def("set_external_file", [](Options& options, const std::string& location,
                                   const Value& bytes) { options.SetExternalFile(location, bytes); })
      .def("add_operator_library",
           [](Options& options, const nb::bytes& path) { options.AddOperatorLibrary(Bytes(path)); })
      .def("set_profiling", [](Options& options, const nb::bytes& prefix) { options.SetProfiling(Bytes(prefix)); })
      .def("set_fusion", [](Options& options, bool enabled) { options.SetFusion(enabled); })
      .def("disable_pass", [](Options& options, const std::string& name) { options.DisablePass(name); });
  module.def("pass_names", PassNames);
  module.def("register_plugin",
             [](const std::string& name, const nb::bytes& path) { RegisterPlugin(name, Bytes(path)); });
  module.def("unregister_plugin", UnregisterPlugin);
  module.def("describe_providers", DescribeProviders);
  module.def("describe_provider", [](const nb::bytes& name) { return DescribeProvider(Bytes(name)); });

  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .def("set_timeout",
           [](RunOptions& options, double seconds) { options.SetTimeout(std::chrono::duration<double>(seconds)); })
      .def("request_outputs",
           [](RunOptions& options, const std::vector<std::string>& outputs) {
             for (const std::string& output : outputs) options.RequestOutput(output);
           })
      // For each output, a device's name or a buffer.
      .def("set_destinations",
           [](RunOptions& options, const nb::dict& destinations) {
             for (const auto [output, destination] : destinations) {
               const auto name = nb::cast<std::string>(output);
               nb::isinstance<Value>(destination) ? options.SetOutputBuffer(name, nb::cast<const Value&>(destination))
                                                  : options.SetOutputDevice(name, nb::cast<std::string>(destination));
             }
           })
      .def("set_stream", [](RunOptions& options, uintptr_t stream, bool asynchronous) {
        options.SetStream(Pointer(stream), asynchronous);
      });
}

// The fields of frit._metadata.Port.
nb::tuple Describe(Port port) {
  nb::list shape;
  for (int axis = 0; axis < port.rank(); ++axis) {
    const std::string name = port.dim_name(axis);
    shape.append(port.extent(axis) >= 0 ? nb::cast(port.extent(axis)) : name.empty() ? nb::none() : Text(name));
  }
  const std::optional<Port> contents = port.contents();
  return nb::make_tuple(Text(port.name()), static_cast<int>(port.kind()), static_cast<int>(port.dtype()),
                        static_cast<int>(port.key_dtype()), shape, port.is_optional(), port.has_default(),
                        contents ? nb::object(Describe(*contents)) : nb::none());
}

nb::list Describe(const std::vector<Port>& ports) {
  nb::list descriptions;
  for (const Port port : ports) descriptions.append(Describe(port));
  return descriptions;
}

// Defines NAME, for a model's path, and NAME_bytes.
void DefineSaving(nb::module_& module, const std::string& name, decltype(&Optimize) save,
                  decltype(&OptimizeBytes) save_bytes) {
  module.def(name.c_str(), [save](const nb::bytes& path, const nb::bytes& output, const Options& options) {
    const std::string source = Bytes(path);
    const std::string target = Bytes(output);
    const GilRelease release;
    save(source, target, options);
  });
  module.def((name + "_bytes").c_str(), [save_bytes](const nb::bytes& model, const nb::bytes& folder,
                                                     const nb::bytes& output, const Options& options) {
    const std::string_view bytes(model.c_str(), model.size());
    const char* const external = FolderOrNull(folder);
    const std::string target = Bytes(output);
    const GilRelease release;
    save_bytes(bytes, target, options, external);
  });
}

std::string QuantizeFile(const nb::bytes& path, const nb::bytes& output, const std::string& settings,
                         const std::vector<Inputs>& samples, const Options& options,
                         const ProgressCallback& on_progress) {
  const std::string source = Bytes(path), target = Bytes(output);
  SignalWatch watch;
  const auto step = [&](const char* stage, size_t done, size_t total) {
    if (watch.Interrupted()) throw Error(FRIT_STOPPED, "interrupted");
    if (on_progress) OrSleepAtExit([&] { on_progress(stage, done, total); });
  };
  return watch.Run([&] { return Quantize(source, target, settings, samples, options, step); });
}

void BindSession(nb::module_& module) {
  nb::class_<Flag>(module, "Flag")
      .def(nb::init<>())
      .def_prop_rw(
          "raised", [](const Flag& flag) { return flag.raised.load(); },
          [](Flag& flag, bool raised) { flag.raised = raised; });

  nb::class_<Session>(module, "Session")
      .def_static("load",
                  [](const nb::bytes& path, const Options& options) {
                    const std::string file = Bytes(path);
                    const GilRelease release;
                    return Session(file, options);
                  })
      .def_static(
          "load_bytes",
          [](const nb::bytes& model, const nb::bytes& folder, Options& options) {
            const std::string_view bytes(model.c_str(), model.size());
            const char* const external = FolderOrNull(folder);
            const GilRelease release;
            return Session::FromBytes(bytes, options.SetBorrowModelBytes(true), external);
          },
          nb::keep_alive<0, 1>())
      .def("run", Run, nb::arg(), nb::arg(), nb::arg().none())
      .def("run_arrays", RunArrays)
      .def("synchronize", &Session::Synchronize, WithoutGil())
      .def("trim", &Session::Trim, WithoutGil())
      .def("memory_used",
           [](const Session& session) { return std::pair(session.host_bytes(), session.device_bytes()); })
      .def("end_profiling",
           [](const Session& session) {
             const std::string path = session.EndProfiling();
             return nb::bytes(path.data(), path.size());
           })
      .def("profiling_start", &Session::profiling_start)
      .def("inputs", [](const Session& session) { return Describe(session.inputs()); })
      .def("outputs", [](const Session& session) { return Describe(session.outputs()); })
      .def("field",
           [](const Session& session, int field) { return Text(session.field(static_cast<frit_field>(field))); })
      .def("model_version", &Session::model_version)
      .def("properties",
           [](const Session& session) {
             nb::dict properties;
             for (const auto& [key, value] : session.properties()) properties[Text(key)] = Text(value);
             return properties;
           })
      .def("explain", &Session::Explain)
      .def("profile", &Session::Profile, WithoutGil())
      .def("compare", &Session::Compare, WithoutGil());

  DefineSaving(module, "optimize", Optimize, OptimizeBytes);
  DefineSaving(module, "precompile", Precompile, PrecompileBytes);
  module.def("quantize", QuantizeFile, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

// The callback gets copies, which it may keep: the tokens as bytes, and the logits as a bytearray.
void EditInPython(const nb::object& edit, size_t prompt, const int64_t* tokens, size_t length, float* logits,
                  size_t vocabulary) {
  const nb::gil_scoped_acquire gil;
  const nb::bytearray copy(logits, vocabulary * sizeof(float));
  edit(prompt, nb::bytes(tokens, length * sizeof(int64_t)), copy);
  std::memcpy(logits, copy.data(), std::min(copy.size(), vocabulary * sizeof(float)));
}

nb::tuple Generate(const Generator& generator, const Inputs& inputs, RunOptions& options,
                   const std::vector<const Flag*>& stops, const std::string& settings,
                   const Generator::Callback& on_tokens, const nb::object& edit) {
  SignalWatch watch;
  const auto is_raised = [](const Flag* stop) { return stop->raised.load(); };
  options.SetStop([&] { return std::any_of(stops.begin(), stops.end(), is_raised) || watch.Interrupted(); });
  // Python must not run while a handler's exception is pending.
  const auto go_on = [&](const std::vector<int64_t>& tokens) {
    return !watch.Interrupted() && (!on_tokens || OrSleepAtExit([&] { return on_tokens(tokens); }));
  };
  Generator::LogitsCallback edit_logits;
  if (!edit.is_none()) {
    edit_logits = [&](auto... arguments) {
      if (!watch.Interrupted()) OrSleepAtExit([&] { EditInPython(edit, arguments...); });
    };
  }
  const Generation made = watch.Run([&] { return generator.Run(inputs, options, settings, go_on, edit_logits); });
  const std::vector<int> finishes(made.finishes.begin(), made.finishes.end());
  return nb::make_tuple(made.sequences, made.scores, finishes, made.reused_tokens);
}

void BindGenerator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def_static("load",
                  [](const nb::bytes& path, const Options& options) {
                    const std::string file = Bytes(path);
                    const GilRelease release;
                    return Generator(file, options);
                  })
      .def("describe", &Generator::Describe)
      .def("run", Generate, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace

NB_MODULE(_core, module) {
  // Sessions in module globals and daemon threads are alive at exit by design.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(TranslateError);
  module.def("version", frit_version);
  BindValues(module);
  BindOptions(module);
  BindSession(module);
  BindGenerator(module);
}
