#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// What this folder asks of the operating system, which one file beside this answers.
namespace frit::ort {

// In UTF-8.
std::string PathText(const ORTCHAR_T* path);

// From the same heap as ONNX Runtime's: some programs give the names that they get to the C library to free.
void* AllocateAligned(size_t bytes, size_t alignment);
void FreeAligned(void* block);

// Null if it fails, and then LoaderError says why.
void* OpenLibrary(const std::string& path);
std::string LoaderError();
// Null if there is none. A null library stands for the program and its libraries.
void* FindFunction(void* library, const std::string& name);

// A part of a library in memory.
struct Segment {
  std::span<const uintptr_t> words;
  bool is_code;
};
std::vector<Segment> WritableSegments(void* library);
// Those of any other ONNX Runtime in the process.
std::vector<Segment> RuntimeSegments();

}  // namespace frit::ort
