#include "src/runtime/device_set.h"

#include <algorithm>
#include <cstring>

namespace frit {

// The owner's memory is about to go, and a device may still be using it.
DeviceSet::~DeviceSet() {
  try {
    Synchronize().IgnoreError();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): releasing device memory waits too.
  }
}

void DeviceSet::Begin(std::optional<void*> caller) {
  caller_ = caller;
  for (Member& member : members_) member.in_this_run = false;
}

Status DeviceSet::Synchronize() {
  Status status;
  for (const Member& member : members_) status.Update(member.stream->Synchronize());
  handed_over_ = false;
  return status;
}

Status DeviceSet::HandOver() {
  for (const Member& member : members_) {
    if (!member.in_this_run) continue;
    handed_over_ = true;
    FRIT_TRY(member.stream->Precede(*caller_));
  }
  return OkStatus();
}

StatusOr<DeviceSet::Member*> DeviceSet::Find(const Provider& device) {
  auto member = std::ranges::find(members_, &device, &Member::device);
  if (member == members_.end()) {
    FRIT_ASSIGN(std::unique_ptr<Stream> stream, device.CreateStream());
    auto blocks = std::make_shared<BlockCache>([&device](size_t bytes) { return device.Allocate(bytes); });
    member = members_.insert(member, {&device, std::move(stream), std::move(blocks)});
  }
  if (!std::exchange(member->in_this_run, true) && caller_) FRIT_TRY(member->stream->Follow(*caller_));
  return &*member;
}

StatusOr<Stream*> DeviceSet::StreamOf(const Provider& device) {
  FRIT_ASSIGN(const Member* member, Find(device));
  return member->stream.get();
}

StatusOr<Tensor> DeviceSet::Allocate(const Provider* device, DataType dtype, Shape shape) {
  if (device == nullptr) return Tensor::Allocate(dtype, std::move(shape));
  if (dtype == kString) return Unsupported("strings cannot leave the host");
  FRIT_ASSIGN(const size_t bytes, CheckedByteSize(shape, ElementSize(dtype)));
  FRIT_ASSIGN(const Member* member, Find(*device));
  FRIT_ASSIGN(Buffer buffer, member->blocks->Allocate(bytes));
  return Tensor::Share(dtype, std::move(shape), std::move(buffer)).On(device);
}

void DeviceSet::Trim() {
  for (const Member& member : members_) member.blocks->Clear();
}

Status DeviceSet::Copy(const Tensor& source, Tensor target) {
  const Provider* from = source.device();
  const Provider* to = target.device();
  if (source.count() == 0 || (from == to && source.data() == target.data())) return OkStatus();
  if (from == nullptr && to == nullptr) {
    std::memmove(target.mutable_data(), source.data(), source.bytes());
    return OkStatus();
  }
  if (from != nullptr && to != nullptr && from != to) {
    FRIT_ASSIGN(const Tensor on_host, CopyTo(nullptr, source));
    return Copy(on_host, std::move(target));
  }
  FRIT_ASSIGN(Stream* const stream, StreamOf(from != nullptr ? *from : *to));
  const auto copy = from == to ? &Stream::Copy : from == nullptr ? &Stream::Upload : &Stream::Download;
  return (stream->*copy)(source.data(), target.mutable_data(), source.bytes());
}

StatusOr<Tensor> DeviceSet::CopyTo(const Provider* device, const Tensor& source) {
  FRIT_ASSIGN(Tensor copy, Allocate(device, source.dtype(), source.shape()));
  FRIT_TRY(Copy(source, copy));
  return copy;
}

}  // namespace frit
