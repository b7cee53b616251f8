#pragma once

#include <map>
#include <memory>

#include "src/base/page_recycler.h"
#include "src/base/tensor.h"
#include "src/onnx/external_data.h"
#include "src/onnx/proto.h"

namespace frit {

// Turns TensorProtos into tensors. Large ones are borrowed from where they lie; the rest are copied.
class TensorReader {
 public:
  // If the messages were parsed from the skeleton of a file, `file` is that and `skeleton` its start.
  explicit TensorReader(ExternalData external = {}, std::shared_ptr<const InputFile> file = nullptr,
                        const char* skeleton = nullptr)
      : external_(std::move(external)), file_(std::move(file)), skeleton_(skeleton) {}

  // Bytes that stand in for the files of these locations.
  void set_external_files(std::map<std::string, Tensor> files) { external_files_ = std::move(files); }

  StatusOr<Tensor> Read(const onnx_TensorProto* proto);
  // Gives the dense form.
  StatusOr<Tensor> Read(const onnx_SparseTensorProto* proto);

 private:
  StatusOr<Tensor> ReadUnnamed(const onnx_TensorProto* proto);
  StatusOr<Tensor> FromFile(DataType dtype, const Shape& shape, const std::shared_ptr<const InputFile>& file,
                            size_t offset, size_t bytes) const;
  StatusOr<Tensor> ReadExternal(const onnx_TensorProto* proto, DataType dtype, const Shape& shape) const;

  ExternalData external_;
  std::map<std::string, Tensor> external_files_;
  std::shared_ptr<const InputFile> file_;
  const char* skeleton_;
  std::shared_ptr<PageRecycler> recycler_ = std::make_shared<PageRecycler>();
  size_t densified_bytes_ = 0;
};

// Gives back `replacement` if it has the type and the shape of `stored`.
StatusOr<Tensor> CheckReplacement(const onnx_TensorProto* stored, const Tensor& replacement);

}  // namespace frit
