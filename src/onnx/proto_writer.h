#pragma once

#include <new>
#include <string>
#include <string_view>

#include "src/base/tensor.h"
#include "src/onnx/proto.h"

namespace frit {

// Protobuf's limit on one message.
inline constexpr size_t kMaxProtoBytes = (size_t{1} << 31) - 1;

// Owns the messages of one file while they are built.
class ProtoWriter {
 public:
  ProtoWriter();

  upb_Arena* arena() const { return arena_.get(); }

  // upb reports a failed allocation by returning null or false.
  template <class T>
  static T Must(T result) {
    if (!result) throw std::bad_alloc();
    return result;
  }

  // A copy that lasts as long as the writer.
  upb_StringView Text(std::string_view text);

  // The elements as ONNX stores them. They may be the tensor's own, so it must outlive the writer.
  std::string_view StoredBytes(const Tensor& tensor);
  void SetTypeAndShape(onnx_TensorProto* proto, const Tensor& tensor) const;
  void SetTensor(onnx_TensorProto* proto, const Tensor& tensor);

  // `serialize` is the generated function for the message's type.
  template <class Message>
  StatusOr<std::string_view> Encode(char* (*serialize)(const Message*, upb_Arena*, size_t*), const Message* message) {
    size_t size = 0;
    const char* bytes = serialize(message, arena(), &size);
    if (!bytes || size > kMaxProtoBytes) return Unsupported("the data is too large for one protobuf message");
    return std::string_view(bytes, size);
  }

 private:
  Arena arena_;
};

}  // namespace frit
