#include "providers/plugin/instance.h"

#include "absl/strings/ascii.h"
#include "ort_api/allocator.h"
#include "ort_api/run.h"
#include "ort_api/session_options.h"
#include "providers/plugin/errors.h"
#include "providers/plugin/library.h"
#include "providers/plugin/values.h"
#include "src/base/memory_account.h"

namespace frit::plugin {
namespace {

using ort::Check;

constexpr uint32_t kWithKernels = 24;

// A plugin finds its options among a session's entries, behind a prefix. A caller may give whole entries too.
ort::Settings ConfigOf(const Choice& choice, const ImportedModel& model) {
  const std::string prefix = StrCat("ep.", absl::AsciiStrToLower(choice.first_device.provider), ".");
  ort::Settings config;
  for (const ProviderOptions* options : {&choice.first_device.options, &choice.options}) {
    for (const auto& [key, value] : *options)
      config[key.starts_with("ep.") || key.starts_with("session.") ? key : prefix + key] = value;
  }
  config["ep.context_enable"] = model.compiled_path.empty() ? "0" : "1";
  if (model.compiled_path.empty()) return config;
  config["ep.context_file_path"] = model.compiled_path;
  config.emplace("ep.context_embed_mode", "1");
  return config;
}

template <class T>
void ReleaseItself(T* object) {
  object->Release(object);
}

}  // namespace

Instance::Instance(const Choice& choice, const ImportedModel& model)
    : library_(*choice.library),
      device_(*choice.devices[0]),
      factory_(*device_.factory),
      config_(ConfigOf(choice, model)),
      logger_{.id = device_.provider} {
  const auto lock = Lock();
  try {
    Start(choice);
  } catch (...) {
    Stop();
    throw;
  }
}

Instance::~Instance() {
  const auto lock = Lock();
  Stop();
}

void Instance::Start(const Choice& choice) {
  std::vector<const OrtHardwareDevice*> hardware;
  std::vector<const OrtKeyValuePairs*> metadata;
  for (const OrtEpDevice* device : choice.devices) {
    hardware.push_back(device->hardware);
    metadata.push_back(&device->metadata);
  }
  const OrtSessionOptions options = {.config = config_};
  OrtEp* created = nullptr;
  Check(factory_.CreateEp(&factory_, hardware.data(), metadata.data(), hardware.size(), &options, &logger_, &created));
  if (created == nullptr) ort::Refuse("it created no provider", ORT_FAIL);
  ep_ = {created, [this](OrtEp* ep) { factory_.ReleaseEp(&factory_, ep); }};

  if (ep_->ort_version_supported >= kWithKernels) {
    if (ep_->GetKernelRegistry != nullptr) Check(ep_->GetKernelRegistry(ep_.get(), &registry_));
    if (ep_->IsConcurrentRunSupported != nullptr) Check(ep_->IsConcurrentRunSupported(ep_.get(), &is_concurrent_));
  }
  if (!device_.memory || device_.memory->is_host()) return;

  allocator_ = CreateAllocator(*device_.memory);
  if (device_.weight_memory) weight_allocator_ = CreateAllocator(*device_.weight_memory);
  OrtDataTransferImpl* transfer = nullptr;
  if (factory_.CreateDataTransfer != nullptr) Check(factory_.CreateDataTransfer(&factory_, &transfer));
  transfer_ = {transfer, ReleaseItself<OrtDataTransferImpl>};
  if (allocator_ == nullptr || transfer_ == nullptr)
    ort::Refuse("it has a memory of its own, but no allocator or no data transfer for it", ORT_FAIL);
  if (factory_.IsStreamAware != nullptr && factory_.IsStreamAware(&factory_)) CreateStream();
}

void Instance::Stop() {
  stream_impl_ = nullptr;
  transfer_ = nullptr;
  allocator_ = nullptr;
  weight_allocator_ = nullptr;
  pinned_allocator_ = nullptr;
  ep_ = nullptr;
}

// Null if the plugin is content with the host's.
Instance::Owned<OrtAllocator> Instance::CreateAllocator(const OrtMemoryInfo& memory) {
  OrtAllocator* allocator = nullptr;
  if (ep_->CreateAllocator != nullptr) {
    Check(ep_->CreateAllocator(ep_.get(), &memory, &allocator));
  } else if (factory_.CreateAllocator != nullptr) {
    Check(factory_.CreateAllocator(&factory_, &memory, nullptr, &allocator));
  }
  return {allocator, [this](OrtAllocator* used) { factory_.ReleaseAllocator(&factory_, used); }};
}

void Instance::CreateStream() {
  const OrtMemoryDevice* memory = DeviceOf(*device_.memory);
  if (ep_->CreateSyncStreamForDevice != nullptr) {
    Check(ep_->CreateSyncStreamForDevice(ep_.get(), memory, &stream_.impl));
  } else if (factory_.CreateSyncStreamForDevice != nullptr) {
    Check(factory_.CreateSyncStreamForDevice(&factory_, memory, nullptr, &stream_.impl));
  }
  stream_impl_ = {stream_.impl, ReleaseItself<OrtSyncStreamImpl>};
  // Runs take turns on the one stream.
  is_concurrent_ &= stream_impl_ == nullptr;
}

std::unique_lock<std::recursive_mutex> Instance::Lock() const { return std::unique_lock(library_.mutex()); }

OrtAllocator& Instance::AllocatorFor(const OrtMemoryInfo& memory) {
  if (has_own_memory() && AreOnOneDevice(memory, *device_.memory)) return *allocator_;
  if (!memory.is_host()) ort::Refuse("there is no allocator for the memory '" + memory.name + "'");
  const std::optional<OrtMemoryInfo>& pinned = device_.host_accessible_memory;
  if (!pinned || !AreOnOneDevice(memory, *pinned)) return ort::AllocatorOf();
  std::call_once(pinned_once_, [&] { pinned_allocator_ = CreateAllocator(*pinned); });
  return pinned_allocator_ != nullptr ? *pinned_allocator_ : ort::AllocatorOf();
}

OrtValue Instance::AllocateOnDevice(frit_dtype dtype, std::span<const int64_t> shape, bool is_weight) {
  if (dtype == FRIT_STRING) ort::Refuse("strings cannot leave the host", ORT_NOT_IMPLEMENTED);
  OrtAllocator& allocator = is_weight && weight_allocator_ != nullptr ? *weight_allocator_ : *allocator_;
  const auto tensor = std::make_shared<ort::Tensor>(dtype, shape, *ort::Required(allocator.Info(&allocator)));
  if (tensor->bytes == 0) return OrtValue::Of(tensor);
  const Buffer buffer = Take(MemoryAccount::Charge(Memory::kDevice, tensor->bytes, [&]() -> StatusOr<Buffer> {
    if (void* block = allocator.Alloc(&allocator, tensor->bytes)) return Buffer(block, ort::Deallocate{&allocator});
    return absl::ResourceExhaustedError(StrCat("cannot allocate ", tensor->bytes, " bytes on the device"));
  }));
  tensor->data = buffer.get();
  tensor->owner = buffer;
  return OrtValue::Of(tensor);
}

OrtValue Instance::Upload(const OrtValue& value, bool is_weight) {
  OrtValue copy = AllocateOnDevice(value.tensor->dtype, value.tensor->shape, is_weight);
  Transfer(value, copy);
  return copy;
}

OrtValue Instance::Download(const OrtValue& value) {
  OrtValue copy = AllocateOnHost(value.tensor->dtype, value.tensor->shape);
  Transfer(value, copy);
  return copy;
}

// Without a stream a copy is synchronous, but need not follow the stream's work, which may still use either side.
void Instance::Transfer(const OrtValue& source, OrtValue& target) {
  if (source.tensor->bytes == 0) return;
  if (!transfer_->CanCopy(transfer_.get(), DeviceOf(source.tensor->memory), DeviceOf(target.tensor->memory)))
    ort::Refuse("it cannot copy between its memory and the host's", ORT_FAIL);
  Wait();
  const OrtValue* from = &source;
  OrtValue* to = &target;
  OrtSyncStream* none = nullptr;
  Check(transfer_->CopyTensors(transfer_.get(), &from, &to, &none, 1));
}

void Instance::Wait() {
  if (stream_impl_ == nullptr) return;
  Check(stream_impl_->Flush(stream_impl_.get()));
  OrtSyncNotificationImpl* created = nullptr;
  Check(stream_impl_->CreateNotification(stream_impl_.get(), &created));
  const Owned<OrtSyncNotificationImpl> notification(ort::Required(created), ReleaseItself<OrtSyncNotificationImpl>);
  Check(created->Activate(created));
  Check(created->WaitOnHost(created));
}

void Instance::Run(const std::function<void()>& work) {
  const auto lock = is_concurrent_ ? std::unique_lock<std::recursive_mutex>() : Lock();
  const OrtRunOptions options;
  if (ep_->OnRunStart != nullptr) Check(ep_->OnRunStart(ep_.get(), &options));
  std::exception_ptr failure;
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (...) {
      if (failure == nullptr) failure = std::current_exception();
    }
  };
  attempt(work);
  attempt([&] { Wait(); });
  if (stream_impl_ != nullptr) attempt([&] { Check(stream_impl_->OnSessionRunEnd(stream_impl_.get())); });
  if (ep_->OnRunEnd != nullptr) attempt([&] { Check(ep_->OnRunEnd(ep_.get(), &options, /*sync_stream=*/true)); });
  if (failure != nullptr) std::rethrow_exception(failure);
}

}  // namespace frit::plugin
