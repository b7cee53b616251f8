#pragma once

#include <optional>

#include "src/graph/graph.h"

namespace frit {

// What a shape rule reads and writes. At load time extents may be symbolic, so a rule rejects only what is
// provably wrong; at plan time they are all integers and the same checks become exact.
class ShapeContext {
 public:
  // `inputs` holds null for an input that is left out.
  ShapeContext(const Node& node, Span<const Fact* const> inputs, Span<Fact> outputs)
      : node_(node), inputs_(inputs), outputs_(outputs) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  const Fact& input(size_t index) const { return *inputs_[index]; }
  DataType dtype(size_t index) const { return input(index).dtype; }
  const Dims& shape(size_t index) const { return *input(index).shape; }
  size_t rank(size_t index) const { return shape(index).size(); }

  // An input's contents, where known. For a PlanInput, `contents` and (if it holds integers) the other two are
  // always known at plan time; at load time, fall back on SetRank or leave the shape unset.
  // An input with elements has a fixed shape that holds just that many.
  const Dims* elements(size_t index) const;
  std::optional<Shape> ints(size_t index) const;
  const Tensor* contents(size_t index) const {
    return input(index).contents.defined() ? &input(index).contents : nullptr;
  }

  size_t output_count() const { return outputs_.size(); }
  bool has_output(size_t index) const { return node_.output(index) != nullptr; }
  Fact& output(size_t index) { return outputs_[index]; }
  // These three ignore an index past the node's outputs.
  void SetShape(size_t index, Dims shape);
  // The extents depend on data.
  void SetRank(size_t index, size_t rank);
  // Lets shape arithmetic pass through the operator. Ignored unless the result holds integers, and has been
  // given a small, fixed shape.
  void SetElements(size_t index, Dims elements);

  // Checks whose messages name the input. They pass for one that is left out.
  Status RequireRank(size_t index, size_t rank) const;
  Status RequireMinRank(size_t index, size_t rank) const;
  // Of any rank, as exporters write vectors in place of scalars.
  Status RequireOneElement(size_t index) const;
  Status RequireShape(size_t index, const Dims& shape) const;
  Status RequireBroadcastsTo(size_t index, const Dims& shape) const;

 private:
  std::string Describe(size_t index) const;

  const Node& node_;
  Span<const Fact* const> inputs_;
  Span<Fact> outputs_;
};

// NumPy broadcasting.
StatusOr<Dims> BroadcastShapes(Span<const Dim> a, Span<const Dim> b);
// Of two extents that must be equal, the more informative one. `what` names them in the error.
StatusOr<Dim> Unify(const Dim& a, const Dim& b, std::string_view what);

// Rules that many operators share.
Status SameShapeAsInput(ShapeContext& context);
Status BroadcastInputs(ShapeContext& context);

// Checks the input types, then runs the node's type and shape rules. `outputs` has one default Fact per result.
Status Infer(const Node& node, Span<const Fact* const> inputs, Span<Fact> outputs);
// Updates the facts of the node's results from those of its inputs.
Status Infer(Node& node);

}  // namespace frit
