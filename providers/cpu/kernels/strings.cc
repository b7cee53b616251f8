#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/ml/loaded_kernel.h"
#include "providers/cpu/ml/regex.h"
#include "src/base/broadcast_offset.h"
#include "src/base/headroom.h"
#include "src/base/letter_case.h"
#include "src/ops/ml/lists.h"

namespace frit::cpu {
namespace {

std::string StringOrEmpty(const Attributes& attributes, std::string_view name) {
  return attributes.Has(name) ? attributes.GetString(name) : "";
}

StatusOr<Step> PrepareStringConcat(PrepareContext& context) {
  const Shape shape = context.output(0).shape;
  const Shape left_strides = BroadcastStrides(context.input(0).shape, shape.size());
  const Shape right_strides = BroadcastStrides(context.input(1).shape, shape.size());
  const int64_t count = ElementCount(shape);
  return [=](const RunContext& run) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string& left = run.input<std::string>(0)[BroadcastOffset(i, shape, left_strides)];
      const std::string& right = run.input<std::string>(1)[BroadcastOffset(i, shape, right_strides)];
      CheckHeadroomForText(left.size() + right.size());
      run.output<std::string>(0)[i] = StrCat(left, right);
    }
    return OkStatus();
  };
}

// An empty delimiter stands for any run of white space. A negative limit is none.
std::vector<std::string_view> Split(std::string_view text, std::string_view delimiter, int64_t max_splits) {
  std::vector<std::string_view> pieces;
  if (delimiter.empty()) text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return pieces;
  while (std::ssize(pieces) != max_splits) {
    const size_t end = delimiter.empty() ? text.find_first_of(" \t\n\v\f\r") : text.find(delimiter);
    if (end == std::string_view::npos) break;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
    if (delimiter.empty()) text = absl::StripLeadingAsciiWhitespace(text);
  }
  pieces.push_back(text);
  return pieces;
}

StatusOr<std::vector<Datum>> StringSplit(const Node& node, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  const Tensor& x = inputs[0].tensor();
  const std::string delimiter = StringOrEmpty(node.attributes, "delimiter");
  const int64_t max_splits = node.attributes.Has("maxsplit") ? node.attributes.GetInt("maxsplit") : -1;
  std::vector<std::vector<std::string_view>> rows;
  int64_t width = 0;
  for (const std::string& text : x.values<std::string>()) {
    width = std::max(width, std::ssize(rows.emplace_back(Split(text, delimiter, max_splits))));
  }
  Shape shape = x.shape();
  FRIT_ASSIGN(Tensor counts, Tensor::Allocate(kInt64, shape));
  shape.push_back(width);
  FRIT_ASSIGN(Tensor pieces, Tensor::Allocate(kString, shape));
  for (size_t i = 0; i < rows.size(); ++i) {
    std::copy(rows[i].begin(), rows[i].end(), pieces.mutable_data<std::string>() + i * width);
    counts.mutable_data<int64_t>()[i] = std::ssize(rows[i]);
  }
  return std::vector<Datum>{pieces, counts};
}

class StringNormalizer final : public Kernel {
 public:
  Status Load(const Node& node) {
    const Attributes& attributes = node.attributes;
    FRIT_ASSIGN(const int action,
                Choose("case_change_action", attributes.GetString("case_change_action"), {"NONE", "LOWER", "UPPER"}));
    if (action != 0) result_case_ = action == 1 ? LetterCase::kLower : LetterCase::kUpper;
    if (!attributes.GetBool("is_case_sensitive")) stopword_case_ = LetterCase::kLower;
    locale_ = StringOrEmpty(attributes, "locale");
    for (const std::string& word : StringsOrEmpty(attributes, "stopwords")) {
      FRIT_ASSIGN(std::string folded, InCase(word, stopword_case_));
      stopwords_.insert(std::move(folded));
    }
    return OkStatus();
  }

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& /*pool*/) const override {
    std::vector<std::string> kept;
    for (const std::string& word : inputs[0].tensor().values<std::string>()) {
      if (!stopwords_.empty()) {
        FRIT_ASSIGN(const std::string folded, InCase(word, stopword_case_));
        if (stopwords_.contains(folded)) continue;
      }
      FRIT_ASSIGN(kept.emplace_back(), InCase(word, result_case_));
    }
    if (kept.empty()) kept.emplace_back();
    Shape shape = inputs[0].tensor().shape();
    shape.back() = std::ssize(kept);
    return std::vector<Datum>{Tensor::Of<std::string>(shape, kept)};
  }

 private:
  StatusOr<std::string> InCase(const std::string& text, std::optional<LetterCase> letter_case) const {
    return letter_case ? ChangeCase(text, *letter_case, locale_) : text;
  }

  std::optional<LetterCase> result_case_, stopword_case_;
  std::string locale_;
  std::set<std::string> stopwords_;
};

class RegexFullMatch final : public Kernel {
 public:
  Status Load(const Node& node) {
    FRIT_ASSIGN(find_, CompileRegex(StringOrEmpty(node.attributes, "pattern")));
    return OkStatus();
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return [this, count = context.input(0).count()](const RunContext& run) {
      for (int64_t i = 0; i < count; ++i) {
        const std::string_view text = run.input<std::string>(0)[i];
        run.output<bool>(0)[i] = find_(text, 0) == text;
      }
      return OkStatus();
    };
  }

 private:
  Regex find_;
};

}  // namespace

void AddStringOps(KernelTable& table) {
  table.Add("StringConcat", kString, PrepareStringConcat);
  table.AddSelfSized("StringSplit", kString, StringSplit);
  table.AddFactory("StringNormalizer", kString, LoadKernel<StringNormalizer>);
  table.AddFactory("RegexFullMatch", kString, LoadKernel<RegexFullMatch>);
}

}  // namespace frit::cpu
