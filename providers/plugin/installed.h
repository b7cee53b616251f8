#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace frit::plugin {

struct Installed {
  std::string name, path;
};

// The files libonnxruntime_providers_NAME.so in the folders of FRIT_PLUGIN_PATH, and then in frit-plugins/ beside
// libfrit. Of two with one name, only the first is listed.
std::vector<Installed> FindInstalled();

// That which a plugin's file would be installed under.
std::string NameOfFile(const std::string& path);

// "nv_tensorrt_rtx" and "NvTensorRTRTXExecutionProvider" are one name.
bool AreOneName(std::string_view a, std::string_view b);

}  // namespace frit::plugin
