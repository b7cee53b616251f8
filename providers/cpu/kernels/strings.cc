#include <algorithm>
#include <mutex>

#include "absl/strings/ascii.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/ml/loaded_kernel.h"
#include "providers/cpu/ml/regex.h"
#include "src/base/broadcast_offset.h"
#include "src/base/hash_map.h"
#include "src/base/headroom.h"
#include "src/base/letter_case.h"
#include "src/base/part.h"
#include "src/ops/ml/lists.h"

namespace frit::cpu {
namespace {

// Of making or reading one short string, as ThreadPool::ForRanges counts.
constexpr int64_t kStringCost = 512;

std::string StringOrEmpty(const Attributes& attributes, std::string_view name) {
  return attributes.Has(name) ? attributes.GetString(name) : "";
}

StatusOr<Step> PrepareStringConcat(PrepareContext& context) {
  const Shape shape = context.output(0).shape;
  const int64_t count = ElementCount(shape);
  // Finding an element in a broadcast operand takes divisions, which whole operands and scalars are spared.
  const auto reader = [&](size_t input) {
    return [=, own = context.input(input).count(),
            strides = BroadcastStrides(context.input(input).shape, shape.size())](const RunContext& run, int64_t i) {
      return run.input<std::string>(input) + (own == count ? i : own == 1 ? 0 : BroadcastOffset(i, shape, strides));
    };
  };
  return [count, left = reader(0), right = reader(1)](const RunContext& run) {
    run.pool().ForRanges(count, kStringCost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const std::string &head = *left(run, i), &tail = *right(run, i);
        CheckHeadroomForText(head.size() + tail.size());
        std::string& text = run.output<std::string>(0)[i];
        text.resize(head.size() + tail.size());
        std::ranges::copy(tail, std::ranges::copy(head, text.data()).out);
      }
    });
    return OkStatus();
  };
}

// Calls `take` for each piece, and returns their number. An empty delimiter stands for any run of white space. A
// negative limit is none.
template <class Take>
int64_t Split(std::string_view text, std::string_view delimiter, int64_t max_splits, const Take& take) {
  // Abseil's functions for stripping make a call for each letter.
  const auto is_space = [](char letter) { return absl::ascii_isspace(letter); };
  const auto skip_spaces = [&] {
    while (delimiter.empty() && !text.empty() && is_space(text.front())) text.remove_prefix(1);
  };
  skip_spaces();
  while (delimiter.empty() && !text.empty() && is_space(text.back())) text.remove_suffix(1);
  if (text.empty()) return 0;
  int64_t splits = 0;
  for (; splits != max_splits; ++splits) {
    const size_t end = delimiter.empty() ? std::ranges::find_if(text, is_space) - text.begin() : text.find(delimiter);
    if (end >= text.size()) break;
    take(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
    skip_spaces();
  }
  take(text);
  return splits + 1;
}

// Counts the pieces first, to size the result.
StatusOr<std::vector<Datum>> StringSplit(const Node& node, Span<const Datum> inputs, ThreadPool& pool) {
  const Span<const std::string> texts = inputs[0].tensor().values<std::string>();
  const std::string delimiter = StringOrEmpty(node.attributes, "delimiter");
  const int64_t max_splits = node.attributes.Has("maxsplit") ? node.attributes.GetInt("maxsplit") : -1;
  Shape shape = inputs[0].tensor().shape();
  FRIT_ASSIGN(Tensor counts, Tensor::Allocate(kInt64, shape));
  auto* count = counts.mutable_data<int64_t>();
  pool.ForRanges(std::ssize(texts), 2 * kStringCost, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t i = begin; i < end; ++i) count[i] = Split(texts[i], delimiter, max_splits, [](std::string_view) {});
  });
  const int64_t width = texts.empty() ? 0 : *std::max_element(count, count + texts.size());
  shape.push_back(width);
  FRIT_ASSIGN(Tensor pieces, Tensor::Allocate(kString, shape));
  pool.ForRanges(std::ssize(texts), width * kStringCost, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t i = begin; i < end; ++i) {
      std::string* next = pieces.mutable_data<std::string>() + i * width;
      Split(texts[i], delimiter, max_splits, [&](std::string_view piece) { next++->append(piece); });
    }
  });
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
    FRIT_ASSIGN(Tensor result, Tensor::Allocate(kString, shape));
    std::ranges::move(kept, result.mutable_data<std::string>());
    return std::vector<Datum>{result};
  }

 private:
  StatusOr<std::string> InCase(const std::string& text, std::optional<LetterCase> letter_case) const {
    return letter_case ? ChangeCase(text, *letter_case, locale_) : text;
  }

  std::optional<LetterCase> result_case_, stopword_case_;
  std::string locale_;
  HashSet<std::string> stopwords_;
};

class RegexFullMatch final : public Kernel {
 public:
  Status Load(const Node& node) {
    pattern_ = StringOrEmpty(node.attributes, "pattern");
    return Copies(1).status();
  }

  // Each match takes a lock in its pattern, so each task has a copy of its own.
  StatusOr<Step> Prepare(PrepareContext& context) const override {
    constexpr int64_t kLeastPerTask = 2048;
    const int64_t count = context.input(0).count();
    FRIT_ASSIGN(const auto copies, Copies(std::clamp<int64_t>(count / kLeastPerTask, 1, context.threads())));
    return [=](const RunContext& run) {
      run.pool().ForEach(std::ssize(copies), [&](int64_t task, int /*worker*/) {
        const Part part(count, std::ssize(copies), task);
        for (int64_t i = part.first; i < part.first + part.size; ++i)
          run.output<bool>(0)[i] = copies[task].matches(run.input<std::string>(0)[i]);
      });
      return OkStatus();
    };
  }

 private:
  StatusOr<std::vector<Regex>> Copies(int64_t count) const {
    const std::scoped_lock lock(mutex_);
    while (std::ssize(copies_) < count) {
      FRIT_ASSIGN(Regex copy, CompileRegex(pattern_));
      copies_.push_back(std::move(copy));
    }
    return std::vector(copies_.begin(), copies_.begin() + count);
  }

  std::string pattern_;
  mutable std::mutex mutex_;
  mutable std::vector<Regex> copies_;  // Shared by all plans.
};

}  // namespace

void AddStringOps(KernelTable& table) {
  table.Add("StringConcat", kString, PrepareStringConcat);
  table.AddSelfSized("StringSplit", kString, StringSplit);
  table.AddFactory("StringNormalizer", kString, LoadKernel<StringNormalizer>);
  table.AddFactory("RegexFullMatch", kString, LoadKernel<RegexFullMatch>);
}

}  // namespace frit::cpu
