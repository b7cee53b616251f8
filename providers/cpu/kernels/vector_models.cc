// Linear models and support vector machines: both compare a sample with the rows of a matrix.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/ml/loaded_kernel.h"
#include "providers/cpu/ml/predictor.h"
#include "providers/cpu/ml/similarity.h"
#include "src/ops/ml/lists.h"

namespace frit::cpu {
namespace {

double Dot(const float* a, const float* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

StatusOr<Span<const float>> FloatsOfSize(const Attributes& attributes, std::string_view name, int64_t size) {
  const Span<const float> values = FloatsOrEmpty(attributes, name);
  FRIT_REQUIRE(values.size() >= size, "attribute '", name, "' holds ", values.size(), " values, expected ", size);
  return values;
}

class VectorModel : public Predictor {
 protected:
  Status LoadVectors(const Attributes& attributes, std::string_view name, int64_t count) {
    vectors_ = FloatsOrEmpty(attributes, name);
    FRIT_REQUIRE(count > 0 && !vectors_.empty() && vectors_.size() % count == 0, "attribute '", name, "' holds ",
                 vectors_.size(), " values, which do not make ", count, " rows");
    count_ = count;
    return OkStatus();
  }

  Status LoadSupportVectors(const Attributes& attributes, int64_t count) {
    FRIT_ASSIGN(const int kernel,
                Choose("kernel_type", attributes.GetString("kernel_type"), {"LINEAR", "POLY", "RBF", "SIGMOID"}));
    kernel_ = static_cast<KernelType>(kernel);
    FRIT_ASSIGN(parameters_, FloatsOfSize(attributes, "kernel_params", kernel_ == KernelType::kLinear ? 0 : 3));
    return LoadVectors(attributes, "support_vectors", count);
  }

  int64_t vector_count() const { return count_; }
  virtual int64_t extra_doubles() const { return 0; }
  // `similarities` has one value per vector; `extra` is room for extra_doubles(). Returns the winning class.
  virtual int64_t ScoreSample(const float* similarities, double* extra, double* scores) const = 0;

 private:
  enum class KernelType : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };

  StatusOr<Needs> Plan(int64_t features) const final {
    const int64_t expected = std::ssize(vectors_) / count_;
    FRIT_REQUIRE(features == expected, "the input has ", features, " features, but the model takes ", expected);
    const size_t workspace_bytes = extra_doubles() * sizeof(double) + count_ * sizeof(float);
    return Needs{kFloat32, workspace_bytes, count_ * (2 * features + 100)};
  }

  void Score(const Block& block) const final {
    auto* extra = static_cast<double*>(block.workspace);
    auto* similarities = static_cast<float*>(static_cast<void*>(extra + extra_doubles()));
    for (int64_t i = 0; i < block.count; ++i) {
      Compare(static_cast<const float*>(block.samples) + i * block.features, block.features, similarities);
      block.winners[i] = ScoreSample(similarities, extra, block.scores + i * block.width);
    }
  }

  void Compare(const float* sample, int64_t features, float* results) const {
    if (kernel_ == KernelType::kRadial) {
      return RadialBases(sample, vectors_.data(), count_, features, parameters_[0], results);
    }
    DotProducts(sample, vectors_.data(), count_, features, results);
    if (kernel_ == KernelType::kLinear) return;
    for (float& result : Span<float>(results, count_)) {
      const float affine = parameters_[0] * result + parameters_[1];
      result = kernel_ == KernelType::kSigmoid ? std::tanh(affine) : std::pow(affine, parameters_[2]);
    }
  }

  Span<const float> vectors_;
  int64_t count_ = 0;
  KernelType kernel_ = KernelType::kLinear;
  Span<const float> parameters_;  // gamma, coef0, degree
};

// Also serves a support vector classifier that has no support vectors.
class LinearModel final : public VectorModel {
  Status LoadModel(const Node& node) override {
    const Attributes& attributes = node.attributes;
    if (node.is("ai.onnx.ml.SVMClassifier")) {
      FRIT_ASSIGN(const Span<const float> rho, FloatsOfSize(attributes, "rho", 1));
      intercepts_.assign(class_count(), rho[0]);
      return LoadVectors(attributes, "coefficients", class_count());
    }
    const Span<const float> intercepts = FloatsOrEmpty(attributes, "intercepts");
    int64_t rows = class_count() > 0 ? class_count() : attributes.GetInt("targets");
    if (class_count() == 2 && intercepts.size() == 1) rows = 1;
    FRIT_TRY(LoadVectors(attributes, "coefficients", rows));
    FRIT_REQUIRE(intercepts.empty() || intercepts.size() == rows, "there are ", intercepts.size(),
                 " intercepts, expected ", rows);
    intercepts_.assign(intercepts.begin(), intercepts.end());
    intercepts_.resize(rows);
    return OkStatus();
  }

  int64_t ScoreSample(const float* similarities, double* /*extra*/, double* scores) const override {
    for (int64_t i = 0; i < vector_count(); ++i) scores[i] = similarities[i] + intercepts_[i];
    if (class_count() <= vector_count()) return Best(scores, vector_count());
    SpreadBinaryScore(scores[0], /*is_probability=*/true, scores);
    return scores[1] > 0 ? 1 : 0;
  }

  std::vector<double> intercepts_;
};

class SupportVectorRegressor final : public VectorModel {
  Status LoadModel(const Node& node) override {
    const Attributes& attributes = node.attributes;
    one_class_ = attributes.GetBool("one_class");
    FRIT_ASSIGN(rho_, FloatsOfSize(attributes, "rho", 1));
    const int64_t count = attributes.GetInt("n_supports");
    if (count == 0) return LoadVectors(attributes, "coefficients", 1);
    FRIT_TRY(LoadSupportVectors(attributes, count));
    FRIT_ASSIGN(weights_, FloatsOfSize(attributes, "coefficients", count));
    return OkStatus();
  }

  int64_t ScoreSample(const float* similarities, double* /*extra*/, double* scores) const override {
    scores[0] = rho_[0] + (weights_.empty() ? similarities[0] : Dot(weights_.data(), similarities, vector_count()));
    if (one_class_) scores[0] = scores[0] > 0 ? 1 : -1;
    return 0;
  }

  Span<const float> weights_, rho_;
  bool one_class_ = false;
};

// Class probabilities from wins[i, j], the probability that class i beats class j: the second method of Wu, Lin and
// Weng (2004), which minimises p'Qp by coordinate descent. The stopping rule is LIBSVM's, because a closer minimum
// would differ from the trained model's answers. `q` is room for [n, n].
void CoupleProbabilities(const double* wins, int64_t n, double* q, double* p) {
  for (int64_t i = 0; i < n; ++i) {
    double diagonal = 0;
    for (int64_t j = 0; j < n; ++j) {
      if (j == i) continue;
      q[i * n + j] = -wins[j * n + i] * wins[i * n + j];
      diagonal += wins[j * n + i] * wins[j * n + i];
    }
    q[i * n + i] = diagonal;
    p[i] = 1.0 / n;
  }
  const auto gradient = [&](int64_t i) { return std::inner_product(p, p + n, q + i * n, 0.0); };
  for (int sweep = 0; sweep < 100; ++sweep) {
    double objective = 0;
    for (int64_t i = 0; i < n; ++i) objective += p[i] * gradient(i);
    bool converged = true;
    for (int64_t i = 0; i < n; ++i) converged &= std::abs(gradient(i) - objective) < 0.005 / n;
    if (converged) return;
    for (int64_t i = 0; i < n; ++i) {
      const double slope = gradient(i);
      const double step = (objective - slope) / q[i * n + i];
      objective = (objective + step * (2 * slope + step * q[i * n + i])) / ((1 + step) * (1 + step));
      p[i] += step;
      for (int64_t j = 0; j < n; ++j) p[j] /= 1 + step;
    }
  }
}

// One against one: each pair of classes holds a contest, and the class that wins most is the label.
class SupportVectorClassifier final : public VectorModel {
  Status LoadModel(const Node& node) override {
    const Attributes& attributes = node.attributes;
    const Span<const int64_t> counts = IntsOrEmpty(attributes, "vectors_per_class");
    FRIT_REQUIRE(class_count() >= 2 && counts.size() == class_count(), "vectors_per_class holds ", counts.size(),
                 " values for ", class_count(), " classes, expected one each for at least 2");
    starts_.push_back(0);
    for (const int64_t count : counts) {
      FRIT_REQUIRE(count >= 0 && count <= INT32_MAX, "vectors_per_class holds ", count, ", expected a count");
      starts_.push_back(starts_.back() + count);
    }
    FRIT_TRY(LoadSupportVectors(attributes, starts_.back()));
    const int64_t pairs = class_count() * (class_count() - 1) / 2;
    FRIT_ASSIGN(weights_, FloatsOfSize(attributes, "coefficients", (class_count() - 1) * vector_count()));
    FRIT_ASSIGN(rho_, FloatsOfSize(attributes, "rho", pairs));
    if (FloatsOrEmpty(attributes, "prob_a").empty()) return OkStatus();
    FRIT_ASSIGN(slopes_, FloatsOfSize(attributes, "prob_a", pairs));
    FRIT_ASSIGN(offsets_, FloatsOfSize(attributes, "prob_b", pairs));
    return OkStatus();
  }

  int64_t extra_doubles() const override { return class_count() * (slopes_.empty() ? 1 : 1 + 2 * class_count()); }

  int64_t ScoreSample(const float* similarities, double* extra, double* scores) const override {
    const int64_t n = class_count();
    double* votes = extra;
    double* wins = extra + n;
    std::fill_n(votes, n, 0);
    // What the vectors of one class say against another. The weights leave out a class's row against itself.
    const auto evidence = [&](int64_t of, int64_t row) {
      return Dot(weights_.data() + row * vector_count() + starts_[of], similarities + starts_[of],
                 starts_[of + 1] - starts_[of]);
    };
    for (int64_t i = 0, pair = 0; i < n; ++i) {
      for (int64_t j = i + 1; j < n; ++j, ++pair) {
        const double margin = evidence(i, j - 1) + evidence(j, i) + rho_[pair];
        ++votes[margin > 0 ? i : j];
        if (slopes_.empty()) {
          scores[pair] = margin;
        } else {
          wins[i * n + j] = std::clamp(1 / (1 + std::exp(slopes_[pair] * margin + offsets_[pair])), 1e-7, 1 - 1e-7);
          wins[j * n + i] = 1 - wins[i * n + j];
        }
      }
    }
    if (!slopes_.empty()) {
      CoupleProbabilities(wins, n, wins + n * n, scores);
    } else if (n == 2) {
      SpreadBinaryScore(scores[0], /*is_probability=*/false, scores);
    }
    return Best(votes, n);
  }

  std::vector<int64_t> starts_;  // Of each class's vectors, and one past the last.
  Span<const float> weights_, rho_, slopes_, offsets_;
};

StatusOr<std::unique_ptr<Kernel>> LoadSvmClassifier(const Node& node) {
  const bool linear = FloatsOrEmpty(node.attributes, "support_vectors").empty();
  return linear ? LoadKernel<LinearModel>(node) : LoadKernel<SupportVectorClassifier>(node);
}

}  // namespace

void AddVectorModels(KernelTable& table) {
  constexpr TypeSet kTypes = kFloat32 | kFloat64 | kIndexTypes;
  table.AddFactory("ai.onnx.ml.LinearClassifier", kTypes, LoadKernel<LinearModel>);
  table.AddFactory("ai.onnx.ml.LinearRegressor", kTypes, LoadKernel<LinearModel>);
  table.AddFactory("ai.onnx.ml.SVMClassifier", kTypes, LoadSvmClassifier);
  table.AddFactory("ai.onnx.ml.SVMRegressor", kTypes, LoadKernel<SupportVectorRegressor>);
}

}  // namespace frit::cpu
