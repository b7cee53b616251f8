# libfrit_plugins.so: the host for execution providers that were made as plugins for ONNX Runtime.
add_custom_command(OUTPUT ort_schemas.inc DEPENDS list_schemas.py
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/list_schemas.py ort_schemas.inc ${FRIT_ONNX_DIR}/..)
add_custom_target(frit_ort_schemas DEPENDS ort_schemas.inc)
add_dependencies(frit_ort_entries frit_ort_schemas)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
frit_module(plugins ${sources} ENTRY_POINT frit_plugin_host DECLARED_IN src/provider/plugin_host.h)
if(FRIT_LINK_MODULES)
  frit_add_to_layers(frit_ort_api)
endif()
add_dependencies(frit_plugins frit_ort_schemas)
target_include_directories(frit_plugins PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(frit_plugins PRIVATE frit_ort_api)
# The work happens in the plugins.
target_compile_options(frit_plugins PRIVATE -O1)
target_precompile_headers(frit_plugins PRIVATE ${frit_common_headers} <deque> <filesystem> <mutex> <span>
  <absl/hash/hash.h> <onnxruntime_c_api.h> <frit/frit.hpp>)
# frit.hpp and the graph both have a Value and a Node, so this one file has the graph and the others have frit.hpp.
set_source_files_properties(module.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
