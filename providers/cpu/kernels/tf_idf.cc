#include <algorithm>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/ml/loaded_kernel.h"
#include "providers/cpu/ml/vocabulary.h"
#include "src/base/hash_map.h"

namespace frit::cpu {
namespace {

// Tokens become positions in the pool, and n-grams of positions are paths in a trie.
class TfIdfVectorizer final : public Kernel {
 public:
  Status Load(const Node& node) {
    const Attributes& attributes = node.attributes;
    FRIT_ASSIGN(const int mode, Choose("mode", attributes.GetString("mode"), {"TF", "IDF", "TFIDF"}));
    counts_repeats_ = mode != 1;
    shortest_ = attributes.GetInt("min_gram_length");
    longest_ = attributes.GetInt("max_gram_length");
    max_skip_ = attributes.GetInt("max_skip_count");
    FRIT_REQUIRE(shortest_ >= 1 && longest_ >= shortest_, "the n-gram lengths run from ", shortest_, " to ", longest_,
                 ", expected an ascending range from 1 or more");
    FRIT_REQUIRE(max_skip_ >= 0, "max_skip_count is negative");
    FRIT_ASSIGN(pool_, Vocabulary::Of(EncoderKeys(attributes)));
    return BuildTrie(attributes, mode == 0 ? Span<const float>() : FloatsOrEmpty(attributes, "weights"));
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const TensorSpec& x = context.input(0);
    const DataType dtype = x.dtype;
    const int64_t rows = x.rank() == 2 ? x.shape[0] : 1;
    const int64_t length = x.count() / rows;
    const int64_t width = context.output(0).shape.back();
    const WorkerScratch<int64_t> scratch(context, length);
    return [=, this](const RunContext& run) {
      run.pool().ForRanges(rows, 4 * width + 500 * length, [&](int64_t begin, int64_t end, int worker) {
        int64_t* tokens = scratch.Get(run, worker);
        for (int64_t row = begin; row < end; ++row) {
          pool_.Find(dtype, run.input<std::byte>(0) + row * length * ElementSize(dtype), length, tokens);
          float* scores = run.output<float>(0) + row * width;
          std::fill_n(scores, width, 0.0F);
          Count(tokens, length, scores);
        }
      });
      return OkStatus();
    };
  }

 private:
  struct Gram {
    int64_t id = 0;
    int64_t column = -1;  // Negative for a mere prefix.
    float weight = 1;
  };

  Status BuildTrie(const Attributes& attributes, Span<const float> weights) {
    const Tensor& entries = pool_.entries();
    std::vector<int64_t> tokens(entries.count());
    pool_.Find(entries.dtype(), entries.data(), entries.count(), tokens.data());
    const Shape& starts = attributes.GetInts("ngram_counts");
    const Shape& columns = attributes.GetInts("ngram_indexes");
    FRIT_REQUIRE(weights.empty() || weights.size() == columns.size(), "there are ", weights.size(), " weights for ",
                 columns.size(), " n-grams");
    size_t gram = 0;
    for (int64_t n = 1; n <= starts.size(); ++n) {
      const int64_t begin = starts[n - 1];
      const int64_t end = n < starts.size() ? starts[n] : entries.count();
      FRIT_REQUIRE(begin >= 0 && begin <= end && end <= entries.count() && (end - begin) % n == 0, "ngram_counts puts ",
                   n, "-grams from ", begin, " to ", end, " in a pool of ", entries.count(), " tokens");
      for (int64_t first = begin; first < end; first += n, ++gram) {
        FRIT_REQUIRE(gram < columns.size(), "the pool holds more n-grams than the ", columns.size(), " ngram_indexes");
        Gram* last = nullptr;
        for (int64_t i = 0, id = 0; i < n; ++i, id = last->id) {
          last = &trie_.try_emplace({id, tokens[first + i]}, Gram{std::ssize(trie_) + 1}).first->second;
        }
        last->column = columns[gram];
        if (!weights.empty()) last->weight = weights[gram];
      }
    }
    return OkStatus();
  }

  void Count(const int64_t* tokens, int64_t length, float* scores) const {
    const int64_t widest = longest_ == 1 ? 1 : std::min(max_skip_, length) + 1;
    for (int64_t stride = 1; stride <= widest; ++stride) {
      // Single tokens are the same at every stride, and count once.
      const int64_t shortest = stride == 1 ? shortest_ : std::max<int64_t>(shortest_, 2);
      for (int64_t first = 0; first < length; ++first) {
        for (int64_t n = 1, at = first, id = 0; n <= longest_ && at < length; ++n, at += stride) {
          const auto found = trie_.find({id, tokens[at]});
          if (found == trie_.end()) break;
          const Gram& gram = found->second;
          id = gram.id;
          if (n < shortest || gram.column < 0) continue;
          scores[gram.column] = counts_repeats_ ? scores[gram.column] + gram.weight : gram.weight;
        }
      }
    }
  }

  Vocabulary pool_;
  HashMap<std::pair<int64_t, int64_t>, Gram> trie_;  // From a prefix's id, zero if empty, and a token.
  int64_t shortest_ = 1, longest_ = 1, max_skip_ = 0;
  bool counts_repeats_ = true;
};

}  // namespace

void AddTfIdf(KernelTable& table) {
  table.AddFactory("TfIdfVectorizer", kString | kIndexTypes, LoadKernel<TfIdfVectorizer>);
}

}  // namespace frit::cpu
