#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "frit/frit.hpp"

namespace frit::cli {

using Ints = std::vector<int64_t>;

struct Attribute {
  std::string name;
  std::variant<int64_t, float, std::string, Ints> value;
};

// Builds a small ONNX model in memory, with random weights that are the same every time. Whatever no node reads is an
// output.
class Sketch {
 public:
  using Name = std::string;  // Of a value. Empty for an operand that is left out.
  using Names = std::vector<Name>;
  using Attributes = std::vector<Attribute>;

  // Reals are stored as `stored`, after rounding to `rounded`, so a float32 twin can get the very same numbers.
  Sketch(frit_dtype stored, frit_dtype rounded) : stored_(stored), rounded_(rounded) {}

  // Reals lie within `scale` of zero, and integers from zero to below `limit`.
  Name Input(const Ints& shape, double scale = 1);
  Name IntegerInput(frit_dtype dtype, const Ints& shape, int limit);
  Name Weight(const Ints& shape, double scale = 1);
  Name IntegerWeight(frit_dtype dtype, const Ints& shape, int least, int limit);
  // An input that Feeds leaves out. Equal negative extents are one dimension that varies.
  Name OpenInput(const Name& name, const Ints& shape, frit_dtype dtype = FRIT_UNDEFINED);

  // FRIT_UNDEFINED is the type of the reals.
  Name Constant(const Ints& shape, const std::vector<double>& elements, frit_dtype dtype = FRIT_UNDEFINED);
  Name Scalar(double value, frit_dtype dtype = FRIT_UNDEFINED) { return Constant({}, {value}, dtype); }
  Name List(const Ints& elements);

  // `op` may start with a domain, as in "com.microsoft.MatMulNBits".
  Name Op(const std::string& op, const Names& inputs, const Attributes& attributes = {});
  Names Op(const std::string& op, const Names& inputs, const Attributes& attributes, const Names& results);

  std::string Serialize() const;
  Inputs Feeds(uint32_t seed) const;

 private:
  struct Distribution {
    Ints shape;
    frit_dtype dtype;
    double least, limit;
  };

  Name NewName() { return "v" + std::to_string(names_++); }
  Name AddInput(const Distribution& distribution);
  Name AddConstant(const Value& tensor);
  Value Tensor(const Ints& shape, const std::vector<double>& elements, frit_dtype dtype) const;
  Value Draw(const Distribution& distribution, std::mt19937& random) const;

  frit_dtype stored_, rounded_;
  std::mt19937 random_;
  int names_ = 0;
  std::string graph_;  // A GraphProto without its outputs.
  Names unread_;
  std::vector<std::pair<Name, Distribution>> inputs_;
};

}  // namespace frit::cli
