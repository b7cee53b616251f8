# One program, on the official C++ header and linked against the real library, runs on that and then on Frit's.
find_library(FRIT_REAL_ORT onnxruntime REQUIRED)
add_executable(frit_dropin_client client.cc operators.cc plugins.cc posix.cc sessions.cc values.cc)
target_include_directories(frit_dropin_client SYSTEM PRIVATE ${FRIT_ORT_INCLUDE_DIR}
  ${FRIT_ORT_INCLUDE_DIR}/../providers/cpu)
target_link_libraries(frit_dropin_client PRIVATE ${FRIT_REAL_ORT} frit_test_support GTest::gmock_main ${CMAKE_DL_LIBS})
target_precompile_headers(frit_dropin_client REUSE_FROM frit_test_headers)
# LD_LIBRARY_PATH comes before a RUNPATH, but after an RPATH.
target_link_options(frit_dropin_client PRIVATE LINKER:--enable-new-dtags)
add_dependencies(frit_dropin_client frit_dropin frit_test_operators frit_plugins frit_example_plugin)

add_library(frit_test_operators MODULE operator_library.cc)
target_include_directories(frit_test_operators SYSTEM PRIVATE ${FRIT_ORT_INCLUDE_DIR})
# Its copy of the C++ header's globals must not merge with the client's.
set_target_properties(frit_test_operators PROPERTIES CXX_VISIBILITY_PRESET hidden)
set_source_files_properties(operators.cc PROPERTIES
  COMPILE_DEFINITIONS OPERATOR_LIBRARY="$<TARGET_FILE:frit_test_operators>")
set_source_files_properties(plugins.cc PROPERTIES
  COMPILE_DEFINITIONS EXAMPLE_PLUGIN="$<TARGET_FILE:frit_example_plugin>")

add_test(NAME DropIn.ClientOnFrit COMMAND frit_dropin_client)
set_tests_properties(DropIn.ClientOnFrit PROPERTIES
  ENVIRONMENT "EXPECTED_LIBRARY=Frit;LD_LIBRARY_PATH=$<TARGET_FILE_DIR:frit_dropin>"
  FAIL_REGULAR_EXPRESSION "no version information")
# The real library is not instrumented, and its leaks are not ours.
if(NOT FRIT_SANITIZE MATCHES thread)
  add_test(NAME DropIn.ClientOnOnnxRuntime COMMAND frit_dropin_client --gtest_filter=-FritOnly.*)
  set_tests_properties(DropIn.ClientOnOnnxRuntime PROPERTIES
    ENVIRONMENT "EXPECTED_LIBRARY=ORT;ORT_DISABLE_TELEMETRY=1;LSAN_OPTIONS=detect_leaks=0")
endif()
if(NOT FRIT_SANITIZE)
  add_test(NAME DropIn.Symbols COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/symbols.py
    $<TARGET_FILE:frit_dropin> ${CMAKE_C_COMPILER})
endif()
