cmake_minimum_required(VERSION 3.25)
project(frit VERSION 0.1.0 DESCRIPTION "An ONNX inference runtime" LANGUAGES C CXX)

option(FRIT_CUDA "Build the CUDA provider's tests and, if nvcc is found, its module" ON)
option(FRIT_PYTHON "Build the Python package" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(developing ON)
endif()
set(FRIT_SANITIZE "" CACHE STRING "Sanitizers, as for clang's -fsanitize. With address, the fuzzers are built too")
option(FRIT_BUILD_TESTS "Build the tests" ${developing})

include(cmake/settings.cmake)
include(cmake/sanitize.cmake)
include(cmake/layer.cmake)

# re2 and GTest set this too late for abseil, so a second configuration would change every compile command.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(absl REQUIRED)
find_package(dlpack REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(re2 REQUIRED)
find_path(FRIT_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(cmake/onnx_proto.cmake)
include(cmake/simd.cmake)

add_library(frit SHARED)
add_library(frit::frit ALIAS frit)
configure_file(cmake/frit.map.in frit.map @ONLY)
target_include_directories(frit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(frit PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/frit.map LINKER:-Bsymbolic-functions
  LINKER:--build-id=sha1)  # The weight cache tells builds apart by it.
set_target_properties(frit PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# What code that includes Frit's private headers builds with: the layers, provider modules and tests.
add_library(frit_private INTERFACE)
target_include_directories(frit_private INTERFACE ${PROJECT_SOURCE_DIR} include)
target_link_libraries(frit_private INTERFACE frit_warnings
  absl::hash absl::inlined_vector absl::statusor absl::strings)

include(cmake/precompiled.cmake)
frit_precompile(frit_headers)

frit_layer(base src/base USES Eigen3::Eigen ${CMAKE_DL_LIBS})
set_source_files_properties(src/base/digest.cc PROPERTIES COMPILE_OPTIONS -isystem${FRIT_XXHASH_INCLUDE_DIR})
frit_layer(graph src/graph)
frit_layer(ops src/ops)
frit_layer(onnx src/onnx USES frit_onnx_proto)
frit_layer(passes src/passes)
frit_layer(provider src/provider USES frit_simd)
frit_layer(runtime src/runtime)
frit_layer(generate src/generate USES frit_simd)
frit_layer(quantize src/quantize)
frit_layer(contrib_ops contrib_ops)
frit_layer(cpu providers/cpu USES frit_simd Eigen3::Eigen)
frit_layer(api src/api USES absl::time dlpack::dlpack nlohmann_json::nlohmann_json)
target_compile_definitions(frit_api PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
# Reports are JSON templates on a cold path.
set_source_files_properties(src/api/compare.cc src/api/explain.cc src/api/generation_settings.cc src/api/profile.cc
  src/api/genai_config.cc src/api/providers.cc src/api/python_json.cc src/api/quantize.cc src/api/session_profile.cc
  PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(providers/regex)
if(FRIT_CUDA)
  include(cmake/cuda.cmake)
  add_subdirectory(providers/cuda)
endif()

# The release of ONNX Runtime that the drop-in library and package follow. Its header may be older.
set(FRIT_ORT_VERSION 1.32.0)
find_path(FRIT_ORT_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(FRIT_ORT_INCLUDE_DIR)
  add_subdirectory(ort_api)
  add_subdirectory(providers/plugin)
  add_subdirectory(dropin)
else()
  message(STATUS "No onnxruntime_c_api.h: the drop-in for ONNX Runtime is not built")
endif()

add_subdirectory(tools/frit)
foreach(module frit_cuda frit_ort frit_plugins)
  if(TARGET ${module})
    add_dependencies(frit_cli ${module})
  endif()
endforeach()

if(FRIT_PYTHON)
  add_subdirectory(python)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT FRIT_SANITIZE)
  include(cmake/install.cmake)
endif()

if(FRIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
