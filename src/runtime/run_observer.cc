#include "src/runtime/run_observer.h"

#include <utility>

namespace frit {
namespace {

thread_local RunObserver* body_observer = nullptr;

}  // namespace

BodyObserver::BodyObserver(RunObserver* observer)
    : outer_(std::exchange(body_observer, observer != nullptr && observer->enters_bodies() ? observer : nullptr)) {}

BodyObserver::~BodyObserver() { body_observer = outer_; }

RunObserver* BodyObserver::Current() { return body_observer; }

std::vector<Shape> ShapesOf(Span<const Datum> data) {
  std::vector<Shape> shapes;
  for (const Datum& datum : data) shapes.push_back(datum.tensor().shape());
  return shapes;
}

std::vector<Shape> ShapesOf(Span<const TensorSpec> specs) {
  std::vector<Shape> shapes;
  shapes.reserve(specs.size());
  for (const TensorSpec& spec : specs) shapes.push_back(spec.shape);
  return shapes;
}

}  // namespace frit
