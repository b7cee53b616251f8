#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>

namespace frit::test {

// Gives each test a folder of its own, under a name that no code page of Windows can spell.
class InScratch : public testing::Test {
 protected:
  InScratch() { std::filesystem::create_directory(folder); }
  ~InScratch() override {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::string PathOf(const std::string& name) const { return (folder / name).string(); }
  // In place, as most programs write. Gives the file's path.
  std::filesystem::path Write(const std::string& name, std::string_view bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("frit é模型😀 " + std::to_string(std::random_device()()));
};

}  // namespace frit::test
