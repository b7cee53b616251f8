#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ort_api/devices.h"

namespace frit::plugin {

// A plugin's file, loaded. It stays for the life of the process, as it may have threads and thread-local objects.
class Library {
 public:
  // A file is loaded once, whatever path leads to it. `name` is what the plugin is told that it is called. A failure
  // names the file.
  static Library& Load(const std::string& path, const std::string& name);

  const std::string& path() const { return path_; }
  const std::vector<std::string>& providers() const { return providers_; }
  const std::vector<std::unique_ptr<OrtEpDevice>>& devices() const { return devices_; }
  // For a library that has no device.
  std::string ExplainNoDevice() const;

  // Held while a model loads or is freed, and while a provider runs that allows only one run at a time. It is the
  // library's, as the sessions of such a provider may share a device.
  std::recursive_mutex& mutex() { return mutex_; }

 private:
  Library(std::string path, const std::string& name);

  void AddDevices(OrtEpFactory& factory);

  std::string path_;
  std::vector<OrtEpFactory*> factories_;
  std::vector<std::string> providers_;
  std::vector<std::unique_ptr<OrtEpDevice>> devices_;
  std::recursive_mutex mutex_;
};

}  // namespace frit::plugin
