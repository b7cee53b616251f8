#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "providers/cuda/device.h"

namespace frit::cuda {

// The work that a stream is given between two waits. It is held back, so that a list which recurs, to the last
// address, can be replayed as one CUDA graph. Plans and arenas are stable, and the caller's memory is reached only
// outside the lists, so that is what happens whenever shapes recur; a wait for the host just cuts a run into pieces.
class Commands {
 public:
  // A recording costs several runs, so lists that recur only by chance are not worth one.
  static constexpr int kRunsBeforeRecording = 3;
  static constexpr size_t kMaxRemembered = 64;

  explicit Commands(Counters& counters) : counters_(counters) {}

  template <class Args>
  void Launch(const KernelFor<Args>& kernel, int64_t items, const Args& args) {
    last_launch_ = pending_.bytes.size();
    Append(Command{.kind = Kind::kLaunch, .kernel = kernel, .count = items});
    Append(args);
  }
  // Takes the last command back if it launches this kernel and `is_wanted(args)`, so that one launch can do for two.
  template <class Args, class IsWanted>
  std::optional<Args> Retract(const KernelFor<Args>& kernel, IsWanted is_wanted) {
    if (last_launch_ + sizeof(Command) + sizeof(Args) != pending_.bytes.size()) return std::nullopt;
    const auto* command = reinterpret_cast<const Command*>(pending_.bytes.data() + last_launch_);
    if (command->kernel.entry != kernel.entry) return std::nullopt;
    const Args args = *reinterpret_cast<const Args*>(command + 1);
    if (!is_wanted(args)) return std::nullopt;
    pending_.bytes.resize(std::exchange(last_launch_, 0));
    return args;
  }
  void Copy(const void* source, void* target, size_t bytes);
  void Multiply(const std::shared_ptr<const Product>& product, const ProductOperands& operands);

  // Hands the work to the queue, and starts a new list.
  Status Submit(Queue& queue);

 private:
  enum class Kind : uint8_t { kLaunch, kCopy, kMultiply };

  // A launch is followed by its arguments, and a product by its operands.
  struct Command {
    Kind kind;
    KernelCode kernel;
    const void* source = nullptr;  // Or the Product.
    void* target = nullptr;
    int64_t count = 0;
  };

  struct List {
    std::string bytes;
    std::vector<std::shared_ptr<const Product>> products;  // Held, so that no other can take the address of one.
  };

  struct Remembered {
    List list;
    int64_t runs = 0;
    std::unique_ptr<Recording> recording;
  };

  template <class T>
  void Append(T value) {
    static_assert(sizeof(T) % alignof(Command) == 0 && alignof(T) <= alignof(Command));
    // Outside a union, GCC 12 clears the wrong bytes for padding that follows a long array of structs.
    union {
      T value;
    } whole = {value};
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&whole);  // Lists are compared as bytes.
#endif
    pending_.bytes.append(reinterpret_cast<const char*>(&whole), sizeof(whole));
  }

  Remembered& Remember();
  static Status Issue(const List& list, Queue& queue);

  Counters& counters_;
  List pending_;
  size_t last_launch_ = 0;            // Where some command of pending_ starts: its last launch, if it has one.
  std::list<Remembered> remembered_;  // The latest first.
};

}  // namespace frit::cuda
