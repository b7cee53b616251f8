cmake_minimum_required(VERSION 3.25)
project(frit VERSION 0.1.0 DESCRIPTION "An ONNX inference runtime" LANGUAGES C CXX)

option(FRIT_CUDA "Build the CUDA provider's tests and, if nvcc is found, its module" ON)
option(FRIT_PYTHON "Build the Python package" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(developing ON)
endif()
set(FRIT_SANITIZE "" CACHE STRING "Sanitizers, as for clang's -fsanitize. With address, the fuzzers are built too")
option(FRIT_BUILD_TESTS "Build the tests" ${developing})
option(FRIT_BUILD_DEPENDENCIES "Build abseil, Highway, RE2 and upb from source, for a target without packages" OFF)
set(FRIT_SOURCES "" CACHE PATH "A folder that stands in for their download")
include(CMakeDependentOption)
# Modules cannot share a static abseil.
cmake_dependent_option(FRIT_LINK_MODULES "Link the providers into libfrit" OFF "NOT FRIT_BUILD_DEPENDENCIES" ON)

include(cmake/settings.cmake)
include(cmake/sanitize.cmake)
include(cmake/systems/${CMAKE_SYSTEM_NAME}.cmake)
include(cmake/layer.cmake)
include(cmake/dependencies.cmake)
include(cmake/onnx_proto.cmake)
include(cmake/simd.cmake)

frit_add_library()
add_library(frit::frit ALIAS frit)
target_include_directories(frit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(frit PRIVATE frit_layers)

# What code that includes Frit's private headers builds with: the layers, provider modules and tests.
add_library(frit_private INTERFACE)
target_include_directories(frit_private INTERFACE ${PROJECT_SOURCE_DIR} include)
target_link_libraries(frit_private INTERFACE frit_warnings
  absl::hash absl::inlined_vector absl::statusor absl::strings)

include(cmake/precompiled.cmake)
frit_precompile(frit_headers)

frit_layer(base src/base USES Eigen3::Eigen ${frit_system_libraries})
list(TRANSFORM frit_system_sources PREPEND src/base/system/)
target_sources(frit_base PRIVATE ${frit_system_sources})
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
frit_layer(cpu providers/cpu USES frit_simd)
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
  if(FRIT_LINK_MODULES)
    add_subdirectory(test/portable)
  else()
    add_subdirectory(test)
  endif()
endif()
