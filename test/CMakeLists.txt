find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)
include(GoogleTest)

# Tests are read more often than they are run hot; building them unoptimised halves their share of the build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

# A precompiled header serves only code with the same flags and macros.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
frit_precompile(frit_test_headers <gmock/gmock.h>)
target_link_libraries(frit_test_headers PRIVATE GTest::gmock)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(frit_test_support STATIC ${support_sources})
target_link_libraries(frit_test_support PUBLIC frit frit_private GTest::gmock
  PRIVATE frit_simd ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
target_precompile_headers(frit_test_support REUSE_FROM frit_test_headers)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cc)
list(FILTER test_sources EXCLUDE REGEX "/test/(providers/cuda|portable)/")
add_executable(frit_tests ${test_sources})
target_link_libraries(frit_tests PRIVATE frit_test_support GTest::gmock_main frit_simd nlohmann_json::nlohmann_json
  dlpack::dlpack ONNX::onnx ONNX::onnx_proto)
target_precompile_headers(frit_tests REUSE_FROM frit_test_headers)
# It holds the vector functions themselves, which ship optimised.
set_source_files_properties(providers/cpu/vector_math_test.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
gtest_discover_tests(frit_tests DISCOVERY_MODE PRE_TEST)
frit_module(mock providers/mock/provider.cc)
add_dependencies(frit_tests frit_mock)

# Each of these runs a whole family of models through one frit process.
function(frit_python_test name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} $<TARGET_FILE:frit_cli> ${ARGN})
endfunction()
frit_python_test(Conformance.Onnx conformance/run.py node simple pytorch-converted pytorch-operator)
foreach(variant symbolic rankless constant)
  frit_python_test(Conformance.Variant.${variant} conformance/run.py node zoo traps --variant ${variant})
endforeach()
frit_python_test(Conformance.Zoo conformance/run.py zoo traps)
frit_python_test(Conformance.ZooUnfused conformance/run.py zoo traps --no-fuse)
frit_python_test(Conformance.ZooAttentionIsFused conformance/run.py zoo --attention)
frit_python_test(Conformance.Saved conformance/run.py zoo traps quirks node simple pytorch-converted pytorch-operator --saved)
frit_python_test(Conformance.Quirks conformance/run.py quirks)
frit_python_test(Conformance.QuirksUnfused conformance/run.py quirks --no-fuse)
frit_python_test(BadModels tools/bad_models.py)
frit_python_test(LittleMemory tools/little_memory.py)
set_tests_properties(LittleMemory PROPERTIES SKIP_RETURN_CODE 77)
frit_python_test(OrdinaryFiles tools/ordinary_files.py)
frit_python_test(Released released/saved_model.py)
frit_python_test(CommandLine tools/command_line.py)
frit_python_test(Quantize tools/quantize.py)
frit_python_test(Conformance.Contrib conformance/run.py contrib)
frit_python_test(Conformance.ContribUnfused conformance/run.py contrib --no-fuse)
frit_python_test(Conformance.ContribSaved conformance/run.py contrib --saved)
frit_python_test(Generation.Zoo generate/zoo.py)
frit_python_test(Property.AgreesWithReference property/run.py)

set(operators_page ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_executable(frit_operator_table docs/operator_table.cc)
target_link_libraries(frit_operator_table PRIVATE frit frit_private GTest::gmock)
target_precompile_headers(frit_operator_table REUSE_FROM frit_test_headers)
add_custom_target(operator_table COMMAND frit_operator_table write ${operators_page})
add_test(NAME Docs.OperatorTableIsUpToDate COMMAND frit_operator_table check ${operators_page})

add_executable(frit_scaling scaling/scaling.cc)
target_link_libraries(frit_scaling PRIVATE frit frit_private GTest::gmock absl::str_format)
target_precompile_headers(frit_scaling REUSE_FROM frit_test_headers)
add_test(NAME Scaling.Reports COMMAND frit_scaling ${FRIT_ONNX_DIR}/backend/test/data/node/test_matmul_2d/model.onnx 16)
set_tests_properties(Scaling.Reports PROPERTIES PASS_REGULAR_EXPRESSION "16 threads: .* efficiency [0-9]+%.*MatMul")

add_executable(frit_c_program api/c_program.c)
target_link_libraries(frit_c_program PRIVATE frit frit_warnings)
target_compile_options(frit_c_program PRIVATE -std=c99 -pedantic-errors)
add_test(NAME Api.WorksFromC COMMAND frit_c_program ${FRIT_ONNX_DIR}/backend/test/data/node/test_add/model.onnx)
add_test(NAME Api.ExportedSymbols
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/api/exported_symbols.py $<TARGET_FILE:frit>)
if(PROJECT_IS_TOP_LEVEL AND NOT FRIT_SANITIZE)
  add_test(NAME Install COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/install/archive.py
    ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${FRIT_ORT_INCLUDE_DIR})
  set_tests_properties(Install PROPERTIES SKIP_RETURN_CODE 77)
  if(TARGET frit_dropin)
    add_test(NAME Install.Swap COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/install/swap.py
      ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER} ${FRIT_ORT_INCLUDE_DIR})
    set_tests_properties(Install.Swap PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endif()

if(TARGET frit_dropin)
  add_subdirectory(plugin)
  add_subdirectory(dropin)
endif()

# It replaces operator new, so it is a program of its own.
add_executable(frit_failing_allocations api/failing_allocations.cc)
target_link_libraries(frit_failing_allocations PRIVATE frit_test_support GTest::gmock_main)
target_precompile_headers(frit_failing_allocations REUSE_FROM frit_test_headers)
gtest_discover_tests(frit_failing_allocations DISCOVERY_MODE PRE_TEST)

if(FRIT_SANITIZE MATCHES address)
  foreach(name model npy)
    add_executable(frit_fuzz_${name} EXCLUDE_FROM_ALL fuzz/${name}.cc)
    target_link_libraries(frit_fuzz_${name} PRIVATE frit frit_warnings)
    target_link_options(frit_fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
  target_sources(frit_fuzz_model PRIVATE fuzz/mutate_model.cc)
  target_link_libraries(frit_fuzz_model PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
endif()

if(FRIT_PYTHON)
  get_directory_property(Python_EXECUTABLE DIRECTORY ../python DEFINITION Python_EXECUTABLE)
  foreach(name Session Values DLPack Generator Chat Server Backend Serving Torch Ray Cuda_Libraries Weight_Cache
      Model_Folder Quantization Saved_Fusions Speech Block_Quantized)
    string(TOLOWER ${name}_test module)
    add_test(NAME Python.${name} COMMAND ${Python_EXECUTABLE} -B -m unittest ${module}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python TIMEOUT 600)
  endforeach()
  if(TARGET frit_test_operators)
    add_test(NAME Python.OperatorLibrary COMMAND ${Python_EXECUTABLE} -B -m unittest operator_library_test
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    set_tests_properties(Python.OperatorLibrary PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OPERATOR_LIBRARY=$<TARGET_FILE:frit_test_operators>")
  endif()
  if(TARGET frit_dropin)
    add_test(NAME Python.Dropin COMMAND ${Python_EXECUTABLE} -B -m unittest dropin_test
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    set_tests_properties(Python.Dropin PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/dropin TIMEOUT 600)
    add_test(NAME Python.Plugin COMMAND ${Python_EXECUTABLE} -B -m unittest plugin_test
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    set_tests_properties(Python.Plugin PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/dropin;PLUGINS=${PROJECT_BINARY_DIR}/plugins")
  endif()
  set_tests_properties(Python.Torch Python.Ray PROPERTIES SKIP_REGULAR_EXPRESSION "(^|\n)s+\n")
endif()

if(FRIT_PYTHON AND TARGET frit_dropin)
  add_test(NAME Python.Wheel COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/install/python_wheel.py
    ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
  # It configures the build folder again.
  set_tests_properties(Python.Wheel PROPERTIES RUN_SERIAL ON)
endif()

if(FRIT_CUDA)
  add_subdirectory(providers/cuda)
endif()
