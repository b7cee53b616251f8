#include "providers/cuda/gpu/tuned_product.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <mutex>

#include "src/base/convert.h"

namespace frit::cuda {
namespace {

// Reserved regardless, so that tuning may pick a rival that needs some.
constexpr size_t kLeastWorkspaceBytes = 4 << 20;

// The result from the trial's random operands. The bias, or else a, starts with the numbers that engines differ on.
StatusOr<std::vector<float>> ResultOf(const Product& product, ProductTrial& trial, DataType dtype) {
  constexpr float kUnusual[] = {NAN, INFINITY, -INFINITY};
  char unusual[sizeof(kUnusual)];
  ConvertElements(kFloat32, kUnusual, dtype, unusual, std::size(kUnusual));
  const size_t size = ElementSize(dtype);
  FRIT_ASSIGN(const std::string bytes, trial.Result([&](GpuQueue& queue, const ProductOperands& operands) {
    const void* target = operands.bias != nullptr ? operands.bias : operands.a;
    FRIT_TRY(queue.Copy(unusual, const_cast<void*>(target), std::size(kUnusual) * size));
    return product.Enqueue(queue, operands);
  }));
  std::vector<float> values(bytes.size() / size);
  ConvertElements(dtype, bytes.data(), kFloat32, values.data(), std::ssize(values));
  return values;
}

bool Agree(const std::vector<float>& expected, const std::vector<float>& actual, double tolerance) {
  if (tolerance == 0) return std::memcmp(expected.data(), actual.data(), expected.size() * sizeof(float)) == 0;
  float largest = 0;
  for (const float x : expected) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return std::ranges::equal(expected, actual, [&](float x, float y) {
    return x == y || (std::isnan(x) && std::isnan(y)) || std::abs(x - y) <= tolerance * largest;
  });
}

class TunedProduct final : public Product {
 public:
  TunedProduct(const Device& device, std::shared_ptr<const Product> first, std::shared_ptr<const Product> last_resort,
               Contest contest)
      : device_(device), first_(std::move(first)), last_resort_(std::move(last_resort)), contest_(std::move(contest)) {}

  size_t workspace_bytes() const override { return std::max(first_->workspace_bytes(), kLeastWorkspaceBytes); }

  Status Enqueue(Queue& queue, const ProductOperands& operands) const override {
    // A rival may first reach this queue in a recording, where a handle cannot be created.
    Dnn& dnn = static_cast<GpuQueue&>(queue).dnn();
    const UsingGpu gpu(dnn.ordinal());
    FRIT_TRY(dnn.With([](cudnnContext*) { return OkStatus(); }));
    Status status = chosen_.load()->Enqueue(queue, operands);
    if (!absl::IsUnimplemented(status)) return status;
    ++device_.counters().cudnn_refusals;
    return last_resort_->Enqueue(queue, operands);
  }

  // Whatever goes wrong, the first still serves.
  void Tune() const override {
    std::call_once(tuning_, [this] { ChooseFastest().IgnoreError(); });
  }

 private:
  Status ChooseFastest() const {
    FRIT_ASSIGN(ProductTrial trial, ProductTrial::Create(device_, contest_.sizes, workspace_bytes()));
    const auto time = [&](const Product& product) {
      return trial.Time([&](GpuQueue& queue, const ProductOperands& own) { return product.Enqueue(queue, own); });
    };
    FRIT_ASSIGN(float shortest, time(*first_));
    FRIT_ASSIGN(const std::vector<float> expected, ResultOf(*first_, trial, contest_.sizes.dtype));
    for (const auto& rival : contest_.rivals(workspace_bytes())) {
      const StatusOr<float> taken = time(*rival);
      if (!taken.ok() || *taken * ProductTrial::kLeastGain >= shortest) continue;
      const auto actual = ResultOf(*rival, trial, contest_.sizes.dtype);
      if (!actual.ok() || !Agree(expected, *actual, contest_.tolerance)) continue;
      shortest = *taken;
      fastest_ = rival;
    }
    if (fastest_ != nullptr) chosen_ = fastest_.get();
    return OkStatus();
  }

  const Device& device_;
  std::shared_ptr<const Product> first_, last_resort_;
  Contest contest_;
  mutable std::shared_ptr<const Product> fastest_;  // Final before any other thread can reach it.
  mutable std::atomic<const Product*> chosen_ = first_.get();
  mutable std::once_flag tuning_;
};

}  // namespace

double RoundingTolerance(DataType dtype) {
  if (dtype == kFloat32) return 0x1p-16;
  return dtype == kFloat16 ? 0x1p-8 : 0x1p-5;
}

std::shared_ptr<const Product> TuneAmong(const Device& device, std::shared_ptr<const Product> first,
                                         std::shared_ptr<const Product> last_resort, Contest contest) {
  return std::make_shared<TunedProduct>(device, std::move(first), std::move(last_resort), std::move(contest));
}

}  // namespace frit::cuda
