# Frit's dependencies for a target that has no packages of them, as static libraries.
#
# Only the files that Frit needs are compiled, and by these rules and not the makers', so that a folder in FRIT_SOURCES
# needs no build files. Libraries that are only headers, and the generators of upb's code, come from the host.
include(FetchContent)

# Sets NAME to the folder of that name in FRIT_SOURCES, or else to a download.
function(frit_find_source name)
  set(${name} ${FRIT_SOURCES}/${name} PARENT_SCOPE)
  if(NOT FRIT_SOURCES OR NOT EXISTS ${FRIT_SOURCES}/${name})
    FetchContent_Declare(frit_${name} ${ARGN} SOURCE_SUBDIR unused)
    FetchContent_MakeAvailable(frit_${name})
    set(${name} ${frit_${name}_SOURCE_DIR} PARENT_SCOPE)
  endif()
endfunction()

# frit_build_dependency(NAME ROOT FILES glob... [EXCEPT regex] INCLUDES folder... AS alias...)
function(frit_build_dependency name root)
  cmake_parse_arguments(PARSE_ARGV 2 library "" EXCEPT "FILES;INCLUDES;AS")
  list(TRANSFORM library_FILES PREPEND ${root}/)
  list(TRANSFORM library_INCLUDES PREPEND ${root}/)
  file(GLOB sources RELATIVE ${root} ${library_FILES})
  if(library_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${library_EXCEPT})
  endif()
  list(TRANSFORM sources PREPEND ${root}/)
  add_library(frit_${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(frit_${name} SYSTEM PUBLIC ${library_INCLUDES})
  target_link_libraries(frit_${name} PUBLIC Threads::Threads)
  target_compile_options(frit_${name} PRIVATE -w -ffunction-sections -fdata-sections)
  foreach(alias IN LISTS library_AS)
    add_library(${alias} ALIAS frit_${name})
  endforeach()
endfunction()

set(github https://github.com)
frit_find_source(abseil URL ${github}/abseil/abseil-cpp/archive/20260526.0.tar.gz
  URL_HASH SHA256=6e1aee535473414164bf83e4ebc40240dec71a4701f8a642d906e95bea1aea0c)
set(patterns)
foreach(folder base container crc debugging hash log numeric profiling status strings synchronization time)
  list(APPEND patterns absl/${folder}/*.cc absl/${folder}/internal/*.cc)
endforeach()
set(unused "test|benchmark|fuzz|matchers|mock|flags|print_hash_of|failure_signal|hashtable\\.|profile_builder")
if(NOT WIN32)
  string(APPEND unused "|_win\\.")
endif()
frit_build_dependency(abseil ${abseil} INCLUDES .
  FILES ${patterns} absl/strings/internal/str_format/*.cc absl/time/internal/cctz/src/*.cc
  EXCEPT ${unused}
  AS absl::hash absl::inlined_vector absl::statusor absl::strings absl::time)

frit_find_source(re2 URL ${github}/google/re2/archive/2025-11-05.tar.gz
  URL_HASH SHA256=87f6029d2f6de8aa023654240a03ada90e876ce9a4676e258dd01ea4c26ffd67)
frit_build_dependency(re2 ${re2} INCLUDES . FILES re2/*.cc util/rune.cc util/strutil.cc EXCEPT "filter|set" AS re2::re2)
target_link_libraries(frit_re2 PUBLIC frit_abseil)
if(WIN32)
  target_link_libraries(frit_abseil PUBLIC dbghelp)
  # std::call_once shares thread-local variables with libstdc++, where GCC has emulated them.
  target_compile_options(frit_re2 PRIVATE -femulated-tls)
endif()

frit_find_source(highway URL ${github}/google/highway/archive/1.3.0.tar.gz
  URL_HASH SHA256=07b3c1ba2c1096878a85a31a5b9b3757427af963b1141ca904db2f9f4afe0bc2)
frit_build_dependency(highway ${highway} INCLUDES . FILES hwy/abort.cc hwy/targets.cc AS hwy::hwy)
target_compile_definitions(frit_highway PUBLIC HWY_STATIC_DEFINE)

# upb runs the code of one release of its generators.
frit_find_source(protobuf GIT_REPOSITORY ${github}/protocolbuffers/protobuf GIT_TAG v35.1 GIT_SHALLOW ON)
set(patterns)
foreach(folder base hash mem message mini_descriptor mini_table wire)
  list(APPEND patterns upb/${folder}/*.c upb/${folder}/internal/*.c)
endforeach()
frit_build_dependency(upb ${protobuf} INCLUDES . third_party/utf8_range
  FILES ${patterns} third_party/utf8_range/utf8_range.c EXCEPT "compat|debug_string" AS protobuf::libupb)
foreach(name protoc protoc-gen-upb protoc-gen-upb_minitable)
  find_program(FRIT_HOST_${name} ${name} REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  add_executable(protobuf::${name} IMPORTED GLOBAL)
  set_target_properties(protobuf::${name} PROPERTIES IMPORTED_LOCATION ${FRIT_HOST_${name}})
endforeach()

if(FRIT_BUILD_TESTS)
  frit_find_source(googletest URL ${github}/google/googletest/archive/v1.18.0.tar.gz
    URL_HASH SHA256=b9cf3c3d06dbae3eeca671e2a3ea33f3749e23eaa1389cd92c9d0a575e146128)
  frit_build_dependency(gmock ${googletest} INCLUDES googletest googletest/include googlemock googlemock/include
    FILES googletest/src/gtest-all.cc googlemock/src/gmock-all.cc AS GTest::gmock)
  frit_build_dependency(gmock_main ${googletest} FILES googlemock/src/gmock_main.cc AS GTest::gmock_main)
  target_link_libraries(frit_gmock_main PUBLIC frit_gmock)
  target_compile_options(frit_gmock PRIVATE -O0)
endif()

# The host's folder of headers also has its own abseil and Highway, so the build sees only links to what it may use.
set(FRIT_XXHASH_INCLUDE_DIR ${PROJECT_BINARY_DIR}/host_headers)
file(MAKE_DIRECTORY ${FRIT_XXHASH_INCLUDE_DIR})
add_library(frit_host_headers INTERFACE)
target_include_directories(frit_host_headers SYSTEM INTERFACE ${FRIT_XXHASH_INCLUDE_DIR})
foreach(header CLI/CLI.hpp dlpack/dlpack.h Eigen/Core nlohmann/json.hpp xxhash.h)
  string(REGEX MATCH "^[^/]+" name ${header})
  find_path(FRIT_HOST_${name} ${header} PATH_SUFFIXES eigen3 REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  file(CREATE_LINK ${FRIT_HOST_${name}}/${name} ${FRIT_XXHASH_INCLUDE_DIR}/${name} SYMBOLIC)
endforeach()
foreach(alias CLI11::CLI11 dlpack::dlpack Eigen3::Eigen nlohmann_json::nlohmann_json)
  add_library(${alias} ALIAS frit_host_headers)
endforeach()
