# Finds the libraries that Frit uses or, with FRIT_BUILD_DEPENDENCIES, builds them. Either way they have their packages'
# target names.

# re2 and GTest set this too late for abseil, so a second configuration would change every compile command.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_path(FRIT_ORT_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session
  NO_CMAKE_FIND_ROOT_PATH)

if(FRIT_BUILD_DEPENDENCIES)
  include(cmake/from_source.cmake)
  return()
endif()

find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(dlpack REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(re2 REQUIRED)
find_path(FRIT_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
if(FRIT_BUILD_TESTS)
  find_package(GTest REQUIRED)
endif()
