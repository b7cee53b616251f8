# An executable of its own, as it links the provider's host code, which libfrit does not hold.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(frit_cuda_tests ${sources})
target_link_libraries(frit_cuda_tests PRIVATE frit_cuda_host frit_test_support GTest::gmock_main)
target_precompile_headers(frit_cuda_tests REUSE_FROM frit_test_headers)
# Every emulated instruction passes through these, as does every product.
set_source_files_properties(harness/block.cc harness/fibre.cc harness/intrinsics.cc harness/libraries.cc
  harness/integer_intrinsics.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

set(cases ${PROJECT_SOURCE_DIR}/test/cases/cases.tar.xz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cases})
file(ARCHIVE_EXTRACT INPUT ${cases})
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import onnx; print(onnx.__path__[0], end='')" OUTPUT_VARIABLE onnx_package)
set_source_files_properties(generation_test.cc models_test.cc PROPERTIES COMPILE_DEFINITIONS
  "FRIT_CASES=\"${CMAKE_CURRENT_BINARY_DIR}\";FRIT_NODE_TESTS=\"${onnx_package}/backend/test/data/node\"")

if(TARGET frit_cuda)
  add_dependencies(frit_cuda_tests frit_cuda)
  target_link_libraries(frit_cuda_tests PRIVATE frit_cuda_gpu)
  set_source_files_properties(chains_test.cc PROPERTIES COMPILE_DEFINITIONS FRIT_HAS_CUDA_MODULE)
endif()
gtest_discover_tests(frit_cuda_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
