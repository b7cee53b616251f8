# The tests that run on every target, through CMAKE_CROSSCOMPILING_EMULATOR if there is one. Python runs on the host.
set(tests ${PROJECT_SOURCE_DIR}/test)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF) # As a precompiled header serves only code with the same flags.
frit_precompile(frit_test_headers <gmock/gmock.h>)
target_link_libraries(frit_test_headers PRIVATE GTest::gmock)

frit_module(mock ${tests}/providers/mock/provider.cc APART)

file(GLOB sources CONFIGURE_DEPENDS *.cc ${tests}/support/*.cc ${tests}/providers/cpu/*_test.cc)
list(FILTER sources EXCLUDE REGEX /support/serialize.cc$)
add_executable(frit_kernel_tests ${sources})
target_link_libraries(frit_kernel_tests PRIVATE frit_layers frit_mock frit_private frit_simd GTest::gmock_main)
target_precompile_headers(frit_kernel_tests REUSE_FROM frit_test_headers)
# An emulator would spend its time in the oracle, and the other holds the vector functions, which ship optimised.
set_source_files_properties(${tests}/support/tensors.cc ${tests}/support/float64_oracle.cc
  ${tests}/providers/cpu/vector_math_test.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# Adds the tests, with names that end in `suffix`, for the emulator with the arguments that follow.
function(frit_portable_tests suffix)
  string(JOIN " " emulator ${CMAKE_CROSSCOMPILING_EMULATOR} ${ARGN})
  set(python ${Python3_EXECUTABLE} -B)
  foreach(shard RANGE 3)
    add_test(NAME Kernels.${shard}${suffix} COMMAND ${python} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/serve_models.py
      ${CMAKE_CROSSCOMPILING_EMULATOR} ${ARGN} $<TARGET_FILE:frit_kernel_tests>)
    set_tests_properties(Kernels.${shard}${suffix} PROPERTIES TIMEOUT 3600
      ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
  endforeach()
  set(conformance ${python} ${tests}/conformance/run.py $<TARGET_FILE:frit_cli> --emulator=${emulator})
  add_test(NAME Conformance.Onnx${suffix} COMMAND ${conformance} node simple pytorch-converted pytorch-operator)
  add_test(NAME Conformance.Zoo${suffix} COMMAND ${conformance} zoo traps)
  add_test(NAME Conformance.Quirks${suffix} COMMAND ${conformance} quirks)
  add_test(NAME Conformance.Contrib${suffix} COMMAND ${conformance} contrib)
endfunction()

if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES "qemu.*aarch64")
  # Baseline NEON, then the dot product, then i8mm and bf16 too.
  foreach(core cortex-a72 neoverse-n1 max)
    frit_portable_tests(.${core} -cpu ${core})
  endforeach()
  if(FRIT_PYTHON)
    add_test(NAME Wheels COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/arm_wheels.py ${PROJECT_BINARY_DIR}
      ${PROJECT_SOURCE_DIR}/.cache/arm64-python ${CMAKE_CROSSCOMPILING_EMULATOR})
    # It configures the build folder again.
    set_tests_properties(Wheels PROPERTIES RUN_SERIAL ON TIMEOUT 3600)
  endif()
else()
  frit_portable_tests("")
endif()

if(WIN32)
  add_subdirectory(../windows windows)
endif()
