#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "ort_api/operators/definition.h"
#include "ort_api/value.h"

// It lasts as long as its kernel, which may keep it.
struct OrtKernelInfo {
  // Read when a kernel first asks for them. Copies share them.
  struct Constants {
    std::mutex mutex;
    std::map<size_t, OrtValue> values;
  };

  frit::Node node;
  std::shared_ptr<const frit::ort::CustomOperator> op;
  const frit::ort::Definition& definition;
  std::shared_ptr<Constants> constants = std::make_shared<Constants>();
};
