#include "src/graph/pattern.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "src/graph/constants.h"
#include "src/graph/formula.h"

namespace frit {

struct Pattern::Part {
  enum Kind : uint8_t { kOp, kEither, kSum, kAny, kAnyConstant, kProduct, kPower, kNumber };

  Kind kind;
  std::vector<Pattern> operands;
  std::string_view op;
  double number = 0;
};

Pattern::Pattern(Part part) : part_(std::make_shared<const Part>(std::move(part))) {}
Pattern::Pattern(double number) : Pattern({.kind = Part::kNumber, .number = number}) {}
Pattern Pattern::Any() { return Pattern({.kind = Part::kAny}); }
Pattern Pattern::AnyConstant() { return Pattern({.kind = Part::kAnyConstant}); }
Pattern Pattern::Op(std::string_view op, std::vector<Pattern> inputs) {
  return Pattern({Part::kOp, std::move(inputs), op});
}
Pattern Pattern::Either(Pattern first, Pattern second) {
  return Pattern({Part::kEither, {std::move(first), std::move(second)}});
}
Pattern operator+(const Pattern& a, const Pattern& b) { return Pattern({Pattern::Part::kSum, {a, b}}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return Pattern({Pattern::Part::kProduct, {a, b}}); }
Pattern Power(const Pattern& base, double exponent) { return Pattern({Pattern::Part::kPower, {base}, "", exponent}); }

Value* Match::operator[](const Pattern& pattern) const {
  const auto found = std::ranges::find(bindings_, pattern.part_.get(), &decltype(bindings_)::value_type::first);
  return found == bindings_.end() ? nullptr : found->second;
}

namespace {

// These keep the work at each node constant, whatever the graph.
constexpr size_t kMaxCandidates = 32;
constexpr int kMaxSteps = 48;
constexpr size_t kMaxTerms = 16;

constexpr std::array<std::string_view, 8> kArithmetic = {"Add", "Mul",  "Sub", "Div",
                                                         "Pow", "Sqrt", "Neg", "Reciprocal"};
constexpr std::array<std::string_view, 7> kCommutative = {"Add", "Mul", "And", "Or", "Max", "Min", "Equal"};

Node* ArithmeticProducer(const Value* value) {
  Node* node = value->producer();
  const bool counts =
      node != nullptr && kFloatTypes.contains(value->dtype()) && std::ranges::count(kArithmetic, node->op());
  return counts ? node : nullptr;
}

double RoundingOf(DataType dtype) {
  if (dtype == kFloat64) return 1e-15;
  return dtype == kFloat32 ? 1e-5 : dtype == kFloat16 ? 2e-3 : 1.6e-2;
}

}  // namespace

// A backtracking search: each step binds something, calls `rest`, and undoes its work if that fails.
class Matcher {
 public:
  using Rest = absl::FunctionRef<bool()>;

  explicit Matcher(Numbers numbers) : numbers_(numbers) {}

  const Match& match() const { return match_; }

  bool Bind(const Pattern& pattern, Value* value, Rest rest) {
    if (value == nullptr) return false;
    if (const Value* bound = match_[pattern]) return bound == value && rest();
    const size_t node_count = match_.nodes_.size();
    const auto bind_and_go_on = [&] {
      match_.bindings_.emplace_back(pattern.part_.get(), value);
      if (rest()) return true;
      match_.bindings_.pop_back();
      return false;
    };
    if (Explore(pattern, value, bind_and_go_on)) return true;
    match_.nodes_.resize(node_count);
    return false;
  }

 private:
  using Part = Pattern::Part;

  bool Explore(const Pattern& pattern, Value* value, Rest rest) {
    const Part& part = *pattern.part_;
    switch (part.kind) {
      case Part::kAny:
        return rest();
      case Part::kAnyConstant:
        return value->constant() != nullptr && rest();
      case Part::kNumber:
        return UniformOf(value) == part.number && rest();
      case Part::kEither:
        return Bind(part.operands[0], value, rest) || Bind(part.operands[1], value, rest);
      case Part::kOp:
        return BindOp(part, value->ProducedBy(part.op), rest);
      default:
        return BindArithmetic(pattern, value, rest);
    }
  }

  bool BindOp(const Part& part, Node* node, Rest rest) {
    if (node == nullptr || node->inputs().size() < part.operands.size()) return false;
    match_.nodes_.push_back(node);
    if (BindAll(part.operands, node->inputs(), rest)) return true;
    return node->inputs().size() == 2 && std::ranges::count(kCommutative, part.op) > 0 &&
           BindAll(part.operands, {node->input(1), node->input(0)}, rest);
  }

  bool BindAll(Span<const Pattern> patterns, Span<Value* const> values, Rest rest) {
    if (patterns.empty()) return rest();
    return Bind(patterns[0], values[0], [&] { return BindAll(patterns.subspan(1), values.subspan(1), rest); });
  }

  // What an arithmetic pattern could bind at a value. There are no candidates if it cannot match there.
  struct Search {
    std::vector<Pattern> leaves;
    Values candidates;
  };

  // Backtracking asks the same question many times.
  const Search& SearchFor(const Pattern& pattern, const Value* value) {
    static const Search hopeless;
    if (ArithmeticProducer(value) == nullptr) return hopeless;
    const auto [entry, is_new] = searches_.try_emplace({pattern.part_.get(), value});
    Search& search = entry->second;
    if (!is_new) return search;
    Values candidates = ReadByArithmetic(value);
    if (!HasOperators(pattern, candidates)) return search;
    search.candidates = std::move(candidates);
    CollectLeaves(pattern, search.leaves);
    // Operators come first: they fail fast, and bind the variables inside them.
    std::ranges::stable_sort(search.leaves, {}, [](const Pattern& leaf) { return leaf.part_->kind; });
    return search;
  }

  // Finds a value for each leaf of the pattern, then compares the two formulas over those values.
  bool BindArithmetic(const Pattern& pattern, Value* value, Rest rest) {
    const Search& search = SearchFor(pattern, value);
    const std::vector<Pattern>& leaves = search.leaves;
    if (search.candidates.empty()) return false;

    return BindLeaves(leaves, search.candidates, [&] {
      Values stops;
      for (const Pattern& leaf : leaves) stops.push_back(match_[leaf]);
      const size_t node_count = match_.nodes_.size();
      int steps = kMaxSteps;
      const std::optional<Formula> found = Expand(value, stops, steps);
      const std::optional<Formula> wanted = found ? FormulaOf(pattern) : std::nullopt;
      const double tolerance =
          numbers_ == Numbers::kAny ? std::numeric_limits<double>::infinity() : RoundingOf(value->dtype());
      if (wanted && found->Equals(*wanted, tolerance) && rest()) return true;
      match_.nodes_.resize(node_count);
      return false;
    });
  }

  bool BindLeaves(Span<const Pattern> leaves, const Values& candidates, Rest rest) {
    if (leaves.empty()) return rest();
    const auto others = [&] { return BindLeaves(leaves.subspan(1), candidates, rest); };
    if (match_[leaves[0]] != nullptr) return others();
    return std::ranges::any_of(candidates, [&](Value* candidate) { return Bind(leaves[0], candidate, others); });
  }

  // The values that `root` is computed from by arithmetic alone, nearest first.
  static Values ReadByArithmetic(const Value* root) {
    Values values = root->producer()->inputs();
    for (size_t i = 0; i < values.size() && values.size() < kMaxCandidates; ++i) {
      const Node* node = ArithmeticProducer(values[i]);
      if (node == nullptr) continue;
      for (Value* input : node->inputs()) {
        if (std::ranges::count(values, input) == 0) values.push_back(input);
      }
    }
    return values;
  }

  // A quick test that most values fail.
  static bool HasOperators(const Pattern& pattern, const Values& candidates) {
    const Part& part = *pattern.part_;
    const auto has = [&](const Pattern& operand) { return HasOperators(operand, candidates); };
    if (part.kind == Part::kEither) return std::ranges::any_of(part.operands, has);
    if (part.kind != Part::kOp) return std::ranges::all_of(part.operands, has);
    return std::ranges::any_of(candidates, [&](const Value* value) { return value->ProducedBy(part.op) != nullptr; });
  }

  // The base of a power is a leaf, since the root or the reciprocal of a sum cannot be multiplied out.
  static void CollectLeaves(const Pattern& pattern, std::vector<Pattern>& leaves) {
    const Part& part = *pattern.part_;
    if (part.kind == Part::kSum || part.kind == Part::kProduct) {
      for (const Pattern& operand : part.operands) CollectLeaves(operand, leaves);
    } else if (part.kind != Part::kNumber) {
      leaves.push_back(part.kind == Part::kPower ? part.operands[0] : pattern);
    }
  }

  std::optional<Formula> FormulaOf(const Pattern& pattern) const {
    const Part& part = *pattern.part_;
    if (part.kind == Part::kNumber) return Formula(part.number);
    if (part.kind == Part::kPower) return Formula(match_[part.operands[0]]).Power(part.number);
    if (part.kind != Part::kSum && part.kind != Part::kProduct) return Formula(match_[pattern]);
    const std::optional<Formula> a = FormulaOf(part.operands[0]);
    const std::optional<Formula> b = FormulaOf(part.operands[1]);
    if (!a || !b) return std::nullopt;
    return part.kind == Part::kSum ? *a + *b : *a * *b;
  }

  // The value as a formula over `stops`. Empty if it depends on anything else.
  std::optional<Formula> Expand(const Value* value, const Values& stops, int& steps) {
    if (std::ranges::count(stops, value) > 0) return Formula(value);
    if (const std::optional<double> number = ScalarOf(value)) return Formula(*number);
    Node* node = ArithmeticProducer(value);
    if (node == nullptr || --steps < 0 || AddsAxes(*node)) return std::nullopt;
    match_.nodes_.push_back(node);

    const std::optional<Formula> a = Expand(node->input(0), stops, steps);
    if (!a || a->term_count() > kMaxTerms) return std::nullopt;
    if (node->is("Neg")) return *a * Formula(-1.0);
    if (node->is("Sqrt")) return a->Power(0.5);
    if (node->is("Reciprocal")) return a->Power(-1);
    if (node->is("Pow")) {
      const std::optional<double> exponent = ScalarOf(node->input(1));
      return exponent ? a->Power(*exponent) : std::nullopt;
    }
    std::optional<Formula> b = Expand(node->input(1), stops, steps);
    if (b && node->is("Div")) b = b->Power(-1);
    if (!b || b->term_count() > kMaxTerms) return std::nullopt;
    if (node->is("Sub")) return *a + *b * Formula(-1.0);
    return node->is("Add") ? *a + *b : *a * *b;
  }

  // Whether a constant of one element may raise the rank of the other operand, which a formula would not show.
  static bool AddsAxes(const Node& node) {
    if (node.inputs().size() != 2) return false;
    const auto raises = [](const Value* number, const Value* other) {
      return ScalarOf(number) && number->rank() > (other->has_shape() ? other->rank() : 0);
    };
    return raises(node.input(0), node.input(1)) || raises(node.input(1), node.input(0));
  }

  Numbers numbers_;
  Match match_;
  std::map<std::pair<const Part*, const Value*>, Search> searches_;
};

std::optional<Match> FindMatch(const Pattern& pattern, Value* value, Numbers numbers,
                               absl::FunctionRef<bool(const Match&)> accepts) {
  Matcher matcher(numbers);
  if (!matcher.Bind(pattern, value, [&] { return accepts(matcher.match()); })) return std::nullopt;
  return matcher.match();
}

}  // namespace frit
