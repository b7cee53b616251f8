file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
file(GLOB emulator_sources CONFIGURE_DEPENDS harness/*.cc)
list(REMOVE_ITEM sources ${emulator_sources})
list(FILTER emulator_sources EXCLUDE REGEX "/(backends|module).cc$")
add_library(frit_cuda_emulator OBJECT ${emulator_sources})
target_link_libraries(frit_cuda_emulator PRIVATE frit_private)
set_target_properties(frit_cuda_emulator PROPERTIES POSITION_INDEPENDENT_CODE ON)

frit_module(emulated harness/module.cc)
target_link_libraries(frit_emulated PRIVATE frit_cuda_host frit_cuda_emulator)

# An executable of its own, as it links the provider's host code, which libfrit does not hold.
add_executable(frit_cuda_tests ${sources} harness/backends.cc)
target_link_libraries(frit_cuda_tests PRIVATE frit_cuda_host frit_cuda_emulator frit_test_support GTest::gmock_main)
target_precompile_headers(frit_cuda_tests REUSE_FROM frit_test_headers)
# Every emulated instruction passes through these, as does every product.
set_source_files_properties(harness/block.cc harness/fibre.cc harness/intrinsics.cc harness/libraries.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

set(cases ${PROJECT_SOURCE_DIR}/test/cases/cases.tar.xz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cases})
file(ARCHIVE_EXTRACT INPUT ${cases} DESTINATION ${PROJECT_BINARY_DIR}/cases)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import onnx; print(onnx.__path__[0], end='')" OUTPUT_VARIABLE onnx_package)
file(CREATE_LINK ${onnx_package}/backend/test/data/node ${PROJECT_BINARY_DIR}/cases/node SYMBOLIC)

if(TARGET frit_cuda)
  add_dependencies(frit_cuda_tests frit_cuda)
  target_link_libraries(frit_cuda_tests PRIVATE frit_cuda_gpu)
  set_source_files_properties(chains_test.cc PROPERTIES COMPILE_DEFINITIONS FRIT_HAS_CUDA_MODULE)
endif()
gtest_discover_tests(frit_cuda_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

if(TARGET frit_cuda AND FRIT_PYTHON AND NOT FRIT_SANITIZE)
  add_test(NAME CheckGpu.Rehearsal
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/rehearsal.py ${PROJECT_BINARY_DIR})
  set_tests_properties(CheckGpu.Rehearsal PROPERTIES SKIP_RETURN_CODE 77)
endif()
