#pragma once

#include <map>
#include <string>
#include <vector>

namespace frit::ort {

using Settings = std::map<std::string, std::string, std::less<>>;

// Empty if there is no such key.
std::string Lookup(const Settings& settings, std::string_view key);
// Sets an entry of a session's or a run's configuration.
void Configure(Settings& settings, const std::string& key, const std::string& value);
void Update(Settings& settings, const char* const* keys, const char* const* values, size_t count);

}  // namespace frit::ort

struct OrtKeyValuePairs {
  OrtKeyValuePairs() = default;
  explicit OrtKeyValuePairs(frit::ort::Settings initial) : entries(std::move(initial)) { Reindex(); }
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;

  // After a change to the entries.
  void Reindex();

  frit::ort::Settings entries;
  std::vector<const char*> keys, values;
};
