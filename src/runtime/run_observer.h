#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "src/provider/kernel.h"

namespace frit {

// Watches one run node by node, for profiles and comparisons. Devices are synchronised around each node.
class RunObserver {
 public:
  // Fetches a result of the node to the host. The tensor is valid during the call, and undefined if the result
  // is left out or is not a tensor.
  using Fetch = absl::FunctionRef<StatusOr<Tensor>(size_t output)>;

  virtual ~RunObserver() = default;
  virtual void BeforeNode(const Node& node) = 0;
  virtual Status AfterNode(const Node& node, Fetch fetch) = 0;
  // Follows AfterNode. What is left out, or is not a tensor, has no axes.
  virtual void NoteShapes(const Node& /*node*/, Span<const Shape> /*inputs*/, Span<const Shape> /*outputs*/) {}
  // Whether it also sees the nodes in the bodies of an If, a Loop or a Scan, between the two calls for that node.
  virtual bool enters_bodies() const { return false; }
  // Whether the run goes on past an overflow of float16, and so gives wrong results.
  virtual bool follows_overflow() const { return false; }
};

// While one lives, `observer`, which may be null, is that of the bodies that its thread runs, if it enters bodies.
class BodyObserver {
 public:
  explicit BodyObserver(RunObserver* observer);
  BodyObserver(const BodyObserver&) = delete;
  ~BodyObserver();

  static RunObserver* Current();

 private:
  RunObserver* outer_;
};

std::vector<Shape> ShapesOf(Span<const Datum> data);
std::vector<Shape> ShapesOf(Span<const TensorSpec> specs);

}  // namespace frit
