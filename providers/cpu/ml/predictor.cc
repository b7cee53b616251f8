#include "providers/cpu/ml/predictor.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "providers/cpu/kernels/worker_scratch.h"
#include "src/base/convert.h"
#include "src/ops/ml/lists.h"

namespace frit::cpu {
namespace {

// A block is long enough to repay streaming the model past it, and short enough to stay in the cache.
constexpr int64_t kMaxBlockSamples = 128;
constexpr int64_t kBlockBytes = 256 << 10;

// The inverse of the normal distribution function.
double Probit(double p) {
  if (p > 0.5) return -Probit(1 - p);
  if (p == 0) return -INFINITY;
  // Hastings's estimate is within 0.003, and each of Newton's steps squares the error.
  const double t = std::sqrt(-2 * std::log(p));
  double x = (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t) - t;
  for (int step = 0; step < 3; ++step) {
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    x -= (std::erfc(-x / std::numbers::sqrt2) / 2 - p) / density;
  }
  return x;
}

void Softmax(Span<double> scores, bool keep_zeros) {
  const auto takes_part = [&](double score) { return !keep_zeros || !(std::abs(score) <= 1e-7); };
  double highest = -INFINITY;
  for (const double score : scores) {
    if (takes_part(score)) highest = std::max(highest, score);
  }
  double sum = 0;
  for (double& score : scores) sum += score = takes_part(score) ? std::exp(score - highest) : 0;
  for (double& score : scores) score = sum == 0 ? 1.0 / scores.size() : score / sum;
}

}  // namespace

Status Predictor::Load(const Node& node) {
  const Attributes& attributes = node.attributes;
  int64_t transform = 0;
  if (attributes.Find("post_transform")->type() == AttributeType::kInt) {
    transform = attributes.GetInt("post_transform");
    FRIT_REQUIRE(transform >= 0 && transform <= 4, "post_transform is ", transform, ", expected 0 to 4");
  } else {
    FRIT_ASSIGN(transform, Choose("post_transform", attributes.GetString("post_transform"),
                                  {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
  }
  transform_ = static_cast<Transform>(transform);
  if (const ListAttribute labels = ClassLabels(attributes); labels.size() > 0) {
    FRIT_ASSIGN(labels_, labels.ToTensor());
  }
  return LoadModel(node);
}

StatusOr<Step> Predictor::Prepare(PrepareContext& context) const {
  const TensorSpec& x = context.input(0);
  const DataType dtype = x.dtype;
  const int64_t samples = x.rank() == 1 ? 1 : x.shape[0];
  const int64_t features = x.shape.back();
  FRIT_ASSIGN(const Needs needs, Plan(features));

  const size_t scores_output = labels_.defined() ? 1 : 0;
  FRIT_REQUIRE(context.has_output(0) && context.has_output(scores_output), "every output of the model is required");
  const DataType scores_dtype = context.output(scores_output).dtype;
  const int64_t width = context.output(scores_output).shape[1];

  const size_t converted_bytes = dtype == needs.dtype ? 0 : features * ElementSize(needs.dtype);
  const auto sample_bytes = static_cast<int64_t>(converted_bytes + needs.workspace_bytes + width * sizeof(double));
  const int64_t length = std::clamp<int64_t>(kBlockBytes / sample_bytes, 1, std::min(samples, kMaxBlockSamples));
  const WorkerScratch<std::byte> converted(context, length * converted_bytes);
  const WorkerScratch<std::byte> workspace(context, length * needs.workspace_bytes);
  const WorkerScratch<double> scores(context, length * width);
  const WorkerScratch<int64_t> winners(context, length);

  const auto run_block = [=, this](const RunContext& run, int64_t first, int64_t count, int worker) {
    Block block = {.samples = run.input<std::byte>(0) + first * features * ElementSize(dtype),
                   .count = count,
                   .features = features,
                   .workspace = workspace.Get(run, worker),
                   .scores = scores.Get(run, worker),
                   .width = width,
                   .winners = winners.Get(run, worker),
                   .idle_pool = samples == 1 ? &run.pool() : nullptr};
    if (dtype != needs.dtype) {
      ConvertElements(dtype, block.samples, needs.dtype, converted.Get(run, worker), count * features);
      block.samples = converted.Get(run, worker);
    }
    Score(block);
    for (int64_t i = 0; i < count; ++i) ApplyTransform({block.scores + i * width, static_cast<size_t>(width)});
    ConvertElements(kFloat64, block.scores, scores_dtype,
                    run.output<std::byte>(scores_output) + first * width * ElementSize(scores_dtype), count * width);
    if (!labels_.defined()) return;
    const size_t label_bytes = ElementSize(labels_.dtype());
    for (int64_t i = 0; i < count; ++i) {
      CopyElements(labels_.dtype(), labels_.data<std::byte>() + block.winners[i] * label_bytes,
                   run.output<std::byte>(0) + (first + i) * label_bytes, 1);
    }
  };
  return [=](const RunContext& run) {
    run.pool().ForRanges(samples, needs.cost + 20 * width, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t first = begin; first < end; first += length) {
        run_block(run, first, std::min(length, end - first), worker);
      }
    });
    return OkStatus();
  };
}

void Predictor::SpreadBinaryScore(double score, bool is_probability, double* pair) const {
  pair[0] = is_probability && transform_ != Transform::kLogistic ? 1 - score : -score;
  pair[1] = score;
}

int64_t Predictor::Best(const double* scores, int64_t count) {
  // Weights such as 0.1 were rounded on export. Comparing as floats lets a tie among them stay a tie.
  return std::max_element(scores, scores + count,
                          [](double a, double b) { return static_cast<float>(a) < static_cast<float>(b); }) -
         scores;
}

void Predictor::ApplyTransform(Span<double> scores) const {
  switch (transform_) {
    case Transform::kNone:
      break;
    case Transform::kSoftmax:
    case Transform::kSoftmaxZero:
      Softmax(scores, transform_ == Transform::kSoftmaxZero);
      break;
    case Transform::kLogistic:
      for (double& score : scores) score = 1 / (1 + std::exp(-score));
      break;
    case Transform::kProbit:
      for (double& score : scores) score = Probit(score);
      break;
  }
}

}  // namespace frit::cpu
