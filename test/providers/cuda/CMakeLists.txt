file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/cuda/(stub/[^/]*|compiler_test.cc|real_dnn_test.cc)$")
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
  harness/integer_intrinsics.cc stub/cudnn_graphs.cc
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

set(cases ${PROJECT_SOURCE_DIR}/test/cases/cases.tar.xz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cases})
file(ARCHIVE_EXTRACT INPUT ${cases} DESTINATION ${PROJECT_BINARY_DIR}/cases)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import onnx; print(onnx.__path__[0], end='')" OUTPUT_VARIABLE onnx_package)
file(CREATE_LINK ${onnx_package}/backend/test/data/node ${PROJECT_BINARY_DIR}/cases/node SYMBOLIC)

if(TARGET frit_cuda)
  add_dependencies(frit_cuda_tests frit_cuda)
  # The stub takes the place of NVIDIA's libraries. One that is linked beside it would make the program export the stub's
  # functions, and the real module would then call those.
  file(GLOB stub_sources CONFIGURE_DEPENDS stub/*.cc)
  target_sources(frit_cuda_tests PRIVATE ${stub_sources})
  target_link_libraries(frit_cuda_tests PRIVATE frit_cuda_gpu)
  set_source_files_properties(chains_test.cc harness/backends.cc PROPERTIES COMPILE_DEFINITIONS FRIT_HAS_CUDA_MODULE)

  add_executable(frit_cuda_compiler_tests compiler_test.cc
    "$<FILTER:$<TARGET_OBJECTS:frit_cuda_host>,INCLUDE,/cuda/.*/(chain|disk_cache).cc.o$>")
  target_link_libraries(frit_cuda_compiler_tests PRIVATE frit_cuda_gpu CUDA::nvrtc frit_test_support GTest::gmock_main)
  target_precompile_headers(frit_cuda_compiler_tests REUSE_FROM frit_test_headers)
  gtest_discover_tests(frit_cuda_compiler_tests DISCOVERY_MODE PRE_TEST)

  add_executable(frit_cuda_dnn_tests real_dnn_test.cc)
  target_link_libraries(frit_cuda_dnn_tests PRIVATE frit_cuda_gpu CUDA::cudart_static ${FRIT_CUDNN_LIBRARY}
    frit_test_support GTest::gmock_main)
  target_link_options(frit_cuda_dnn_tests PRIVATE LINKER:--wrap=cudnnCreate,--wrap=cudnnBackendSetAttribute)
  target_precompile_headers(frit_cuda_dnn_tests REUSE_FROM frit_test_headers)
  gtest_discover_tests(frit_cuda_dnn_tests DISCOVERY_MODE PRE_TEST)

  add_test(NAME Cuda.ASpillFailsTheBuild COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER}
    ${kernel_options} -arch=sm_90 -cubin ${CMAKE_CURRENT_SOURCE_DIR}/spills.cu)
  set_tests_properties(Cuda.ASpillFailsTheBuild PROPERTIES PASS_REGULAR_EXPRESSION "error +: Registers are spilled"
    DISABLED $<NOT:$<BOOL:${checks_kernels}>>)

  add_test(NAME Cuda.NoKernelHasCodeThatPtxasGetsWrong
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/miscompiles.py $<TARGET_FILE:frit_cuda_device>)
  set_tests_properties(Cuda.NoKernelHasCodeThatPtxasGetsWrong PROPERTIES DISABLED $<NOT:$<BOOL:${checks_kernels}>>)
endif()
gtest_discover_tests(frit_cuda_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER "-*/Stub")

# Any test runs on the stub with --gtest_filter=*/Stub. These are the ones that reach all of providers/cuda/gpu.
set(on_the_stub
  *Chain* *MatMul* *Linear* *Products* *Factors* *Tf32* *Convolutions* *Offered*
  *FallsBack* *StayOnTheDevice* *Concurrent* *Copies* *FusedEncoder*)
# The first needs more shared memory than a kernel gets unasked, and the second runs the decoding loop.
list(APPEND on_the_stub *AnyHeadSize* *AFirstDecoder*)
list(JOIN on_the_stub "/Stub:" filter)
gtest_discover_tests(frit_cuda_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER "${filter}/Stub")

if(TARGET frit_cuda AND FRIT_PYTHON AND NOT FRIT_SANITIZE)
  add_test(NAME CheckGpu.Rehearsal
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/rehearsal.py ${PROJECT_BINARY_DIR})
  set_tests_properties(CheckGpu.Rehearsal PROPERTIES SKIP_RETURN_CODE 77)
endif()
