#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "src/base/tensor.h"

namespace frit {

// Where kernels keep the packed forms of their weights, so that equal weights are packed and held once. One store
// serves one load, from any number of threads. It owns nothing: a weight lives as long as some session of the process
// holds it, and is charged in full, but once, to the account of each that does.
class WeightStore {
 public:
  // Unless `cache_folder` is empty, large weights are mapped from there, and written there if they are missing.
  explicit WeightStore(std::string cache_folder = {}, int threads = 1);
  ~WeightStore();

  // Gives what `pack` makes of `sources`, and calls it only if that is not at hand. So only `pack` should read their
  // elements. `format` names all else that the result depends on, apart from the processor and Frit's build. The result
  // is aligned, holds no address, and may be read-only.
  StatusOr<Tensor> Pack(Span<const Tensor* const> sources, std::string_view format,
                        absl::FunctionRef<StatusOr<Tensor>()> pack);
  // As weight.Owned(), for a weight that kernels read as it is. A large one counts as borrowed, so that it is copied
  // before anyone writes to it, but lasts as long as it is held.
  StatusOr<Tensor> Share(const Tensor& weight);

  // Lets later loads find this one's weights in the cache without reading their sources. Call it once the model's files
  // are known not to have changed, as only then do the sources' origins name what was read.
  void Publish();

  // The bytes that were handed out.
  struct Counts {
    size_t distinct = 0;
    size_t mapped = 0;    // Those of the distinct ones that lie in the cache.
    size_t repeated = 0;  // Those that an earlier call had given already.
  };
  Counts counts() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace frit
