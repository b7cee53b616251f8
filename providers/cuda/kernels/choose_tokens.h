#pragma once

#include "providers/cuda/kernels/radix_select.h"

namespace frit::cuda {

inline constexpr int kChooseThreads = 1024;

// Sampling weights are at most one, so their two highest bits are zero.
using WeightSelect = RadixSelect<30>;

struct ChooseShared {
  WeightSelect::Histogram histogram;
  float run_weights[kChooseThreads];
};

// A block answers one question, in passes over a copy of its row that stays in the cache. Nothing is sorted: the best
// tokens are taken one by one, and the least weight that sampling keeps is found by a radix select.
class ChooseTokens : public BlockPerItem<kChooseThreads, ChooseShared> {
 public:
  using Args = ChooseArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) ChooseTokens(args, item).Answer();
  }

 private:
  using Tally = WeightSelect::Tally;

  static constexpr int kInFlight = 16;

  struct Candidate {
    float score;
    int token;
  };

  static FRIT_DEVICE bool IsBefore(Candidate a, Candidate b) {
    return a.score > b.score || (a.score == b.score && a.token < b.token);
  }

  FRIT_DEVICE ChooseTokens(const Args& args, int64_t item)
      : args_(args),
        question_(args.questions + item * args.question_width),
        scores_(args.scores + item * args.vocabulary),
        output_(args.output + item * args.candidates * 2) {}

  // One block cannot hide the wait for memory behind other blocks, so a thread asks for several tokens at once.
  template <class T, class Visit>
  FRIT_DEVICE void ForOwnTokens(const T* row, Visit visit) const {
    for (int first = Member(); first < args_.vocabulary; first += kInFlight * kThreads) {
      T values[kInFlight];
      FRIT_UNROLL
      for (int n = 0; n < kInFlight; ++n) {
        values[n] = first + n * kThreads < args_.vocabulary ? row[first + n * kThreads] : T{};
      }
      FRIT_UNROLL
      for (int n = 0; n < kInFlight; ++n) {
        if (first + n * kThreads < args_.vocabulary) visit(first + n * kThreads, ToFloat(values[n]));
      }
    }
  }

  FRIT_DEVICE void Answer() const {
    if (question_[Args::kRow] < 0) {
      for (int i = Member(); i < args_.candidates * 2; i += kThreads) output_[i] = 0;
      return;
    }
    Load();
    Edit();
    Candidate own = BestAfter({kInfinity, -1});
    for (int rank = 0; rank < args_.candidates; ++rank) {
      const Candidate best = Across(own, [](Candidate a, Candidate b) { return IsBefore(a, b) ? a : b; });
      if (best.token == own.token && rank + 1 < args_.candidates) own = BestAfter(best);
      if (Member() == 0) {
        output_[rank * 2] = best.score;
        output_[rank * 2 + 1] = static_cast<float>(best.token);
      }
      if (args_.samples && fabsf(best.score) != kInfinity) Draw(best.score);
    }
  }

  FRIT_DEVICE void Load() const {
    const int64_t start = question_[Args::kRow] * args_.vocabulary;
    float max = -kInfinity;
    const auto copy = [&](int token, float logit) { max = fmaxf(max, scores_[token] = logit); };
    WithFloats(args_.logits, args_.type, [&](const auto* logits) { ForOwnTokens(logits + start, copy); });
    if (!args_.normalizes) return;
    max = Across(max, Largest());
    float sum = 0;
    ForOwnTokens(scores_, [&](int /*token*/, float score) { sum += expf(score - max); });
    const float log_sum = logf(Across(sum, Plus()));
    ForOwnTokens(scores_, [&](int token, float score) { scores_[token] = score - max - log_sum; });
  }

  // The barriers hand scores over between a token's owner and the thread that edits it.
  FRIT_DEVICE void Edit() const {
    const auto edit = [&](int64_t first, int64_t count, auto change) {
      SyncBlock();
      for (int64_t i = Member(); i < count; i += kThreads) {
        const int64_t token = question_[Args::kEdits + first + i];
        if (token >= 0 && token < args_.vocabulary) change(scores_[token]);
      }
      SyncBlock();
    };
    const int64_t penalized = question_[Args::kPenalized], forced = question_[Args::kForced];
    edit(0, penalized, [&](float& score) { score = score < 0 ? score * args_.penalty : score / args_.penalty; });
    if (forced >= 0) {
      ForOwnTokens(scores_, [&](int token, float /*score*/) { scores_[token] = token == forced ? 0 : -kInfinity; });
    }
    edit(penalized, question_[Args::kBanned], [](float& score) { score = -kInfinity; });
  }

  // Of this thread's tokens. If none is left, one past the vocabulary, which loses to all.
  FRIT_DEVICE Candidate BestAfter(Candidate taken) const {
    Candidate best = {-kInfinity, args_.vocabulary};
    ForOwnTokens(scores_, [&](int token, float score) {
      const Candidate candidate = {score != score ? kInfinity : score, token};
      if (IsBefore(taken, candidate) && IsBefore(candidate, best)) best = candidate;
    });
    return best;
  }

  // The largest weight from `least` to one at which enough is kept; failing that, `least`. Weights order as their bits.
  template <bool kWeighs, class Enough>
  FRIT_DEVICE float Raise(float least, Enough is_enough) const {
    const auto for_own_keys = [&](auto visit) {
      ForOwnTokens(scores_, [&](int /*token*/, float weight) {
        if (weight >= least) visit(BitCast<uint32_t>(weight));
      });
    };
    const uint32_t found = WeightSelect::Find<ChooseTokens, kWeighs>(spare().histogram, for_own_keys, is_enough);
    return Larger(least, Smaller(BitCast<float>(found), 1.0F));
  }

  FRIT_DEVICE void Draw(float best) const {
    ForOwnTokens(scores_, [&](int token, float score) { scores_[token] = expf((score - best) / args_.temperature); });
    float least = BitCast<float>(1U);
    if (args_.top_k > 0) least = Raise<false>(least, [&](Tally kept) { return kept.count >= args_.top_k; });
    if (args_.top_p < 1) {
      float own = 0;
      ForOwnTokens(scores_, [&](int /*token*/, float weight) { own += weight >= least ? weight : 0; });
      const float wanted = args_.top_p * Across(own, Plus());
      least = Raise<true>(least,
                          [&](Tally kept) { return kept.weight >= wanted && kept.count >= args_.min_tokens_to_keep; });
    }

    // Each thread sums a run of neighbouring tokens. One thread then walks along the runs, and along the run it stops
    // in.
    const int run = (args_.vocabulary + kThreads - 1) / kThreads;
    const auto weight_of = [&](int token) {
      return token < args_.vocabulary && scores_[token] >= least ? scores_[token] : 0;
    };
    SyncBlock();
    float sum = 0;
    for (int i = 0; i < run; ++i) sum += weight_of(Member() * run + i);
    spare().run_weights[Member()] = sum;
    const float total = Across(sum, Plus());
    if (Member() != 0) return;
    double remaining = static_cast<double>(question_[Args::kDraw]) * 0x1p-53 * total;
    const int first = Find(kThreads, remaining, [](int thread) { return spare().run_weights[thread]; }) * run;
    output_[1] = static_cast<float>(first + Find(run, remaining, [&](int i) { return weight_of(first + i); }));
  }

  // The entry in which `remaining` lies, or the last that has weight. Leaves how far into that entry it lies.
  template <class Weight>
  static FRIT_DEVICE int Find(int count, double& remaining, Weight weight_of) {
    int found = 0;
    double passed = 0, before = 0;
    for (int i = 0; i < count && passed <= remaining; ++i) {
      const float weight = weight_of(i);
      if (weight == 0) continue;
      found = i;
      before = passed;
      passed += weight;
    }
    remaining -= before;
    return found;
  }

  const Args& args_;
  const int64_t* question_;
  float* scores_;
  float* output_;
};

}  // namespace frit::cuda
