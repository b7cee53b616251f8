# An execution provider as a plugin. It needs ONNX Runtime's headers, 1.24 or later, and links to no runtime.
#
#   cmake -S examples/provider -B out -DCMAKE_PREFIX_PATH=FOLDER_WITH_THE_HEADERS
#   cmake --build out && cmake --install out --prefix FRIT_PREFIX
cmake_minimum_required(VERSION 3.16)
project(example_provider CXX)
set(CMAKE_CXX_STANDARD 17)

find_path(ORT_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)

add_library(onnxruntime_providers_example MODULE plugin.cc)
target_include_directories(onnxruntime_providers_example SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
# The C++ header keeps the host's function table in a global, which must not merge with another library's.
set_target_properties(onnxruntime_providers_example PROPERTIES CXX_VISIBILITY_PRESET hidden)

# There, `frit run --provider example` finds it.
install(TARGETS onnxruntime_providers_example DESTINATION lib/frit-plugins)
