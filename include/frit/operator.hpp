// Part of frit.hpp: custom operators.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frit/value.hpp"

namespace frit {
inline namespace v1 {

// One run of a custom operator's node. It, and the values that it lends, last until the operator returns.
class Call {
 public:
  explicit Call(frit_call* handle) : handle_(handle) {}

  size_t input_count() const { return frit_call_input_count(handle_); }
  size_t output_count() const { return frit_call_output_count(handle_); }
  // None if the node leaves it out.
  Value input(size_t index) const { return Value::Lend(frit_call_input(handle_, index)).value_or(Value()); }
  std::optional<Value> attribute(const std::string& name) const {
    return Value::Lend(frit_call_attribute(handle_, name.c_str()));
  }

  // The uninitialised elements of an output, of its declared type.
  void* Allocate(size_t index, const std::vector<int64_t>& shape) {
    return detail::Receive<void>(frit_call_allocate, handle_, index, shape.data(), shape.size());
  }
  void SetOutput(size_t index, const Value& value) {
    detail::Check(frit_call_set_output(handle_, index, value.handle()));
  }

  // If tasks throw, one of their exceptions passes on once all have run.
  void ParallelFor(size_t count, const std::function<void(size_t index)>& task) const {
    Loop loop = {task, {}, nullptr};
    frit_call_parallel_for(handle_, count, Loop::Run, &loop);
    if (loop.failure) std::rethrow_exception(loop.failure);
  }

 private:
  struct Loop {
    static void Run(void* user, size_t index) {
      Loop& loop = *static_cast<Loop*>(user);
      try {
        loop.task(index);
      } catch (...) {
        const std::scoped_lock lock(loop.mutex);
        loop.failure = std::current_exception();
      }
    }

    const std::function<void(size_t)>& task;
    std::mutex mutex;
    std::exception_ptr failure;
  };

  frit_call* handle_;
};

// What it throws fails the run.
using Operator = std::function<void(Call&)>;

// A node of a custom operator, as a model loads.
class Node {
 public:
  explicit Node(const frit_node* handle) : handle_(handle) {}

  std::string name() const { return frit_node_name(handle_); }
  int version() const { return frit_node_version(handle_); }
  size_t input_count() const { return frit_node_input_count(handle_); }
  size_t output_count() const { return frit_node_output_count(handle_); }
  // Empty if the node leaves it out.
  std::optional<Port> input(size_t index) const { return IfPresent(frit_node_input(handle_, index)); }
  std::optional<Port> output(size_t index) const { return IfPresent(frit_node_output(handle_, index)); }
  std::optional<Value> attribute(const std::string& name) const {
    return Value::Lend(frit_node_attribute(handle_, name.c_str(), nullptr));
  }
  bool is_tensor_attribute(const std::string& name) const {
    int is_tensor = 0;
    return frit_node_attribute(handle_, name.c_str(), &is_tensor) && is_tensor != 0;
  }
  // None unless the input is one.
  Value constant(size_t index) const { return Value::Make(frit_node_constant, handle_, index); }

 private:
  static std::optional<Port> IfPresent(const frit_port* port) {
    return port ? std::optional(Port(port)) : std::nullopt;
  }

  const frit_node* handle_;
};

// As for frit_node_describe_output.
struct OutputDescription {
  frit_dtype dtype = FRIT_UNDEFINED;
  std::optional<std::vector<int64_t>> shape = std::nullopt;
  std::vector<std::string> dim_names = {};
};

// What either function throws fails the load.
struct OperatorFactory {
  // Describes the outputs in order. Those with no type, and the rest, keep the type that the file declares.
  std::function<std::vector<OutputDescription>(Node)> infer;
  std::function<Operator(Node)> compile;
};

namespace detail {

template <class Body>
frit_status* Catch(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return frit_status_create(error.code(), error.what());
  } catch (const std::exception& error) {
    return frit_status_create(FRIT_FAILED, error.what());
  } catch (...) {
    return frit_status_create(FRIT_FAILED, "the operator threw an exception of unknown type");
  }
}

template <class T>
void Delete(void* owned) {
  delete static_cast<T*>(owned);
}

inline frit_status* RunOperator(void* function, frit_call* handle) noexcept {
  return Catch([&] {
    Call call(handle);
    (*static_cast<Operator*>(function))(call);
  });
}

inline frit_status* Infer(void* factory, frit_node* node) noexcept {
  return Catch([&] {
    const std::vector<OutputDescription> outputs = static_cast<OperatorFactory*>(factory)->infer(Node(node));
    for (size_t index = 0; index < outputs.size(); ++index) {
      const auto& [dtype, shape, dim_names] = outputs[index];
      if (dtype == FRIT_UNDEFINED) continue;
      std::vector<const char*> names(shape ? shape->size() : 0, "");
      for (size_t axis = 0; axis < names.size() && axis < dim_names.size(); ++axis)
        names[axis] = dim_names[axis].c_str();
      Check(frit_node_describe_output(node, index, dtype, shape ? static_cast<int>(shape->size()) : -1,
                                      shape ? shape->data() : nullptr, names.data()));
    }
  });
}

inline frit_status* Compile(void* factory, const frit_node* node, frit_kernel* kernel) noexcept {
  return Catch([&] {
    auto run = std::make_unique<Operator>(static_cast<OperatorFactory*>(factory)->compile(Node(node)));
    *kernel = {RunOperator, run.release(), Delete<Operator>};
  });
}

}  // namespace detail
}  // namespace v1
}  // namespace frit
