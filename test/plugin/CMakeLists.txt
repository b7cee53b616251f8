# The example compiles regions. The other plugin has kernels, a memory and a stream, and fails on demand.
add_library(frit_example_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/provider/plugin.cc)
add_library(frit_device_plugin MODULE device_plugin.cc)
foreach(name example device)
  target_include_directories(frit_${name}_plugin SYSTEM PRIVATE ${FRIT_ORT_INCLUDE_DIR})
  target_link_libraries(frit_${name}_plugin PRIVATE frit_warnings)
  set_target_properties(frit_${name}_plugin PROPERTIES OUTPUT_NAME onnxruntime_providers_${name}
    CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
endforeach()

add_test(NAME Plugin.CommandLine COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/test/tools/plugins.py
  $<TARGET_FILE:frit_cli>)
set_tests_properties(Plugin.CommandLine PROPERTIES ENVIRONMENT FRIT_PLUGIN_PATH=${PROJECT_BINARY_DIR}/plugins)
add_test(NAME Plugin.Zoo COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/test/conformance/run.py
  $<TARGET_FILE:frit_cli> zoo traps --provider $<TARGET_FILE:frit_example_plugin>)
