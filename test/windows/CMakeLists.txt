# What Windows adds to test/portable.

target_sources(frit_kernel_tests PRIVATE files.cc ${tests}/api/paths_test.cc ${tests}/base/files_test.cc
  ${tests}/base/growing_pages_test.cc)
target_link_libraries(frit_kernel_tests PRIVATE nlohmann_json::nlohmann_json)

add_library(frit_standard_headers OBJECT headers.cc)
target_link_libraries(frit_standard_headers PRIVATE frit frit_warnings)
target_compile_options(frit_standard_headers PRIVATE -pedantic-errors -Werror)
set_target_properties(frit_standard_headers PROPERTIES CXX_STANDARD 17)

add_library(static_session MODULE static_session.cc)
target_link_libraries(static_session PRIVATE frit frit_warnings)
add_executable(frit_unload unload.cc)

add_library(frit_test_operators MODULE ${tests}/dropin/operator_library.cc)
target_include_directories(frit_test_operators SYSTEM PRIVATE ${FRIT_ORT_INCLUDE_DIR})

# The drop-in's client lies beside onnxruntime.dll.
set(sources client.cc operators.cc sessions.cc values.cc windows.cc)
list(TRANSFORM sources PREPEND ${tests}/dropin/)
add_executable(frit_dropin_client ${sources} ${tests}/portable/serialize.cc)
target_include_directories(frit_dropin_client SYSTEM PRIVATE ${FRIT_ORT_INCLUDE_DIR}
  ${FRIT_ORT_INCLUDE_DIR}/../providers/cpu)
target_link_libraries(frit_dropin_client PRIVATE frit_dropin frit frit_private GTest::gmock_main)
target_precompile_headers(frit_dropin_client REUSE_FROM frit_test_headers)
# For std::promise, as for RE2's std::call_once.
set_source_files_properties(${tests}/dropin/sessions.cc PROPERTIES
  COMPILE_OPTIONS -femulated-tls SKIP_PRECOMPILE_HEADERS ON)
set_target_properties(frit_dropin_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:frit_dropin>)
set_source_files_properties(${tests}/dropin/operators.cc PROPERTIES
  COMPILE_DEFINITIONS OPERATOR_LIBRARY="$<TARGET_FILE:frit_test_operators>")

set(python ${Python3_EXECUTABLE} -B)
add_test(NAME DropIn.ClientOnFrit COMMAND ${python} ${tests}/portable/serve_models.py ${CMAKE_CROSSCOMPILING_EMULATOR}
  $<TARGET_FILE:frit_dropin_client>)
set_tests_properties(DropIn.ClientOnFrit PROPERTIES
  ENVIRONMENT "EXPECTED_LIBRARY=Frit;WINEPATH=$<TARGET_FILE_DIR:frit>")
add_test(NAME Windows.Archive COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/archive.py ${PROJECT_BINARY_DIR}
  ${CMAKE_CROSSCOMPILING_EMULATOR})
# `./dev lint` cannot parse these.
add_test(NAME Windows.Tidy
  COMMAND run-clang-tidy -quiet -j1 -p ${PROJECT_BINARY_DIR} "/(system|test|dropin)/windows[/.]")
