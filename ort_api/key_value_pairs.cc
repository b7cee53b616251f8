#include "ort_api/key_value_pairs.h"

#include "ort_api/entry.h"

void OrtKeyValuePairs::Reindex() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

namespace frit::ort {

std::string Lookup(const Settings& settings, std::string_view key) {
  const auto found = settings.find(key);
  return found != settings.end() ? found->second : "";
}

void Configure(Settings& settings, const std::string& key, const std::string& value) {
  Require(!key.empty(), "Config key is empty");
  settings[key] = value;
}

void Update(Settings& settings, const char* const* keys, const char* const* values, size_t count) {
  for (size_t i = 0; i < count; ++i) settings[Required(Required(keys)[i])] = Required(Required(values)[i]);
}

void AddKeyValuePairs(OrtApi& api) {
  api.CreateKeyValuePairs = [](OrtKeyValuePairs** out) { *out = new OrtKeyValuePairs; };
  api.AddKeyValuePair = [](OrtKeyValuePairs* pairs, const char* key, const char* value) {
    if (key == nullptr || *key == '\0' || value == nullptr) return;
    pairs->entries[key] = value;
    pairs->Reindex();
  };
  api.RemoveKeyValuePair = [](OrtKeyValuePairs* pairs, const char* key) {
    if (key != nullptr && pairs->entries.erase(key) > 0) pairs->Reindex();
  };
  api.GetKeyValue = [](const OrtKeyValuePairs* pairs, const char* key) {
    const auto found = key != nullptr ? pairs->entries.find(key) : pairs->entries.end();
    return found != pairs->entries.end() ? found->second.c_str() : nullptr;
  };
  api.GetKeyValuePairs = [](const OrtKeyValuePairs* pairs, const char* const** keys, const char* const** values,
                            size_t* count) {
    *keys = pairs->keys.data();
    *values = pairs->values.data();
    *count = pairs->keys.size();
  };
  ServeRelease(api.ReleaseKeyValuePairs);
}

}  // namespace frit::ort
