#include "src/onnx/skeleton.h"

#include <algorithm>
#include <limits>

#include "src/base/headroom.h"
#include "src/base/pages.h"

namespace frit {
namespace {

enum class Message : uint8_t { kModel, kGraph, kNode, kAttribute, kTensor, kRawData, kOther };

// The ways from a model to its weights, by the field numbers of onnx.proto.
Message FieldOf(Message message, uint64_t number) {
  using enum Message;
  switch (message) {
    case kModel:
      return number == 7 ? kGraph : kOther;
    case kGraph:
      return number == 1 ? kNode : number == 5 ? kTensor : kOther;
    case kNode:
      return number == 5 ? kAttribute : kOther;
    case kAttribute:
      return number == 5 ? kTensor : number == 6 ? kGraph : kOther;
    case kTensor:
      return number == 9 ? kRawData : kOther;
    default:
      return kOther;
  }
}

// Walks protobuf's wire format, reading the file as it goes. It judges nothing: whatever it does not understand is
// read whole, for the parser to refuse.
class SkeletonReader {
 public:
  SkeletonReader(const InputFile& file, char* bytes) : file_(file), bytes_(bytes) {}

  Status Walk(Message message, size_t position, size_t end, int depth) {
    enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
    constexpr size_t kMaxHeaderBytes = 20;
    constexpr int kMaxDepth = 64;
    while (position < end) {
      FRIT_TRY(ReadUpTo(position + kMaxHeaderBytes));
      const uint64_t tag = Varint(position, end);
      const uint64_t type = tag % 8;
      if (tag < 8 || (type != kVarint && type != kFixed64 && type != kDelimited && type != kFixed32)) break;
      const uint64_t value = type == kFixed64 ? 8 : type == kFixed32 ? 4 : Varint(position, end);
      const uint64_t size = type == kVarint ? 0 : value;
      if (size > end - position) break;
      const Message field = size >= kMinBorrowedBytes ? FieldOf(message, tag / 8) : Message::kOther;
      if (field == Message::kRawData) {
        read_ = std::max<size_t>(read_, position + size);
      } else if (field != Message::kOther && depth < kMaxDepth) {
        FRIT_TRY(Walk(field, position, position + size, depth + 1));
      }
      position += size;
    }
    return OkStatus();
  }

  Status ReadUpTo(size_t position) {
    constexpr size_t kReadAhead = 8 << 10;
    if (std::min(position, file_.size()) <= read_) return OkStatus();
    const size_t count = std::min(position + kReadAhead, file_.size()) - read_;
    FRIT_TRY(CheckHeadroom(count));
    file_.Read(read_, count, bytes_ + read_);
    read_ += count;
    return OkStatus();
  }

 private:
  uint64_t Varint(size_t& position, size_t end) const {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && position < end; shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes_[position++]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) break;
    }
    return value;
  }

  const InputFile& file_;
  char* bytes_;
  size_t read_ = 0;  // All before this is read, or passed over.
};

}  // namespace

StatusOr<Buffer> ReadSkeleton(const InputFile& file) {
  FRIT_ASSIGN(Buffer skeleton, ReservePages(file.size()));
  SkeletonReader reader(file, static_cast<char*>(skeleton.get()));
  // No message is that long. Its start says what the file is instead.
  const bool is_too_long = file.size() > std::numeric_limits<int32_t>::max();
  if (!is_too_long) FRIT_TRY(reader.Walk(Message::kModel, 0, file.size(), 0));
  FRIT_TRY(reader.ReadUpTo(is_too_long ? 1 : file.size()));
  return skeleton;
}

}  // namespace frit
