#include "ort_api/metadata.h"

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/session.h"

namespace frit::ort {
namespace {

using Metadata = const OrtModelMetadata&;

OrtModelMetadata MetadataOf(const Session& session) {
  OrtModelMetadata metadata = {.version = session.model_version(), .properties = session.properties()};
  for (size_t i = 0; i < metadata.fields.size(); ++i) metadata.fields[i] = session.field(static_cast<frit_field>(i));
  return metadata;
}

template <frit_field field>
void ServeField(auto& entry) {
  Serve(entry, [](Metadata metadata, OrtAllocator& allocator, char*& out) {
    out = CopyText(allocator, metadata.fields[field]).release();
  });
}

}  // namespace

void AddMetadata(OrtApi& api) {
  Serve(api.SessionGetModelMetadata, [](const OrtSession& session, OrtModelMetadata*& out) {
    out = new OrtModelMetadata(MetadataOf(session.session));
  });
  ServeRelease(api.ReleaseModelMetadata);
  ServeField<FRIT_PRODUCER_NAME>(api.ModelMetadataGetProducerName);
  ServeField<FRIT_GRAPH_NAME>(api.ModelMetadataGetGraphName);
  ServeField<FRIT_DOMAIN>(api.ModelMetadataGetDomain);
  ServeField<FRIT_DESCRIPTION>(api.ModelMetadataGetDescription);
  ServeField<FRIT_GRAPH_DESCRIPTION>(api.ModelMetadataGetGraphDescription);
  // Where a model states no version, Frit gives zero and ONNX Runtime the largest number.
  Serve(api.ModelMetadataGetVersion,
        [](Metadata metadata, int64_t& out) { out = metadata.version != 0 ? metadata.version : INT64_MAX; });

  Serve(api.ModelMetadataLookupCustomMetadataMap,
        [](Metadata metadata, OrtAllocator& allocator, const std::string& key, char*& out) {
          const auto found = metadata.properties.find(key);
          out = found != metadata.properties.end() ? CopyText(allocator, found->second).release() : nullptr;
        });
  Serve(api.ModelMetadataGetCustomMetadataMapKeys,
        [](Metadata metadata, OrtAllocator& allocator, char**& keys, int64_t& count) {
          std::vector<Allocated<char>> copies;
          copies.reserve(metadata.properties.size());
          for (const auto& [key, value] : metadata.properties) copies.push_back(CopyText(allocator, key));
          keys = Allocate<char*>(allocator, copies.size()).release();
          std::ranges::transform(copies, keys, [](Allocated<char>& copy) { return copy.release(); });
          count = std::ssize(copies);
        });
}

}  // namespace frit::ort
