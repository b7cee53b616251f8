# ONNX Runtime's value types and function table, on Frit's public interface.
set(headers ${FRIT_ORT_INCLUDE_DIR}/onnxruntime_c_api.h ${FRIT_ORT_INCLUDE_DIR}/onnxruntime_ep_c_api.h
  ${CMAKE_CURRENT_SOURCE_DIR}/later_api.h)
add_custom_command(OUTPUT ort_entries.inc DEPENDS list_entries.py ${headers}
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/list_entries.py ort_entries.inc ${headers})
add_custom_target(frit_ort_entries DEPENDS ort_entries.inc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/module.cc$|/ort_api/system/")
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
add_library(frit_ort_api OBJECT ${sources} system/${system}.cc)
add_dependencies(frit_ort_api frit_ort_entries)
target_include_directories(frit_ort_api PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
  PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(frit_ort_api SYSTEM PUBLIC ${FRIT_ORT_INCLUDE_DIR})
target_compile_definitions(frit_ort_api PRIVATE FRIT_ORT_VERSION="${FRIT_ORT_VERSION}")
target_link_libraries(frit_ort_api PUBLIC Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE frit_warnings nlohmann_json::nlohmann_json)
# The entries are thin, and many.
target_compile_options(frit_ort_api PRIVATE -O1)
target_precompile_headers(frit_ort_api PRIVATE <algorithm> <span> <onnxruntime_c_api.h> <frit/frit.hpp>)

# libfrit loads it for an operator library. The drop-in cannot serve there: its name would hide a real ONNX Runtime.
add_library(frit_ort MODULE operators/module.cc)
target_link_libraries(frit_ort PRIVATE frit frit_ort_api frit_warnings)
frit_export_entry_points(frit_ort)
