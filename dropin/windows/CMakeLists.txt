# onnxruntime.dll holds all of Frit, since people swap ONNX Runtime by copying one file into an application's folder.
add_library(frit_dropin SHARED ../exports.cc onnxruntime.def)
target_link_libraries(frit_dropin PRIVATE frit_layers frit_ort_api frit_warnings)
# In a folder of its own, so that it shadows a real one only for those who ask.
set(folder ${PROJECT_BINARY_DIR}/dropin)
set_target_properties(frit_dropin PROPERTIES OUTPUT_NAME onnxruntime
  RUNTIME_OUTPUT_DIRECTORY ${folder} ARCHIVE_OUTPUT_DIRECTORY ${folder})

if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS frit_dropin DESTINATION lib/frit-onnxruntime COMPONENT dropin)
endif()
