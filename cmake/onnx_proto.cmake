# frit_onnx_proto: upb bindings for ONNX's schema, generated from the .proto files in the onnx Python package.
if(NOT FRIT_ONNX_DIR)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(FRIT_ONNX_DIR "${found}" CACHE PATH "The folder named onnx that holds onnx-ml.proto" FORCE)
endif()
if(NOT EXISTS "${FRIT_ONNX_DIR}/onnx-ml.proto")
  message(FATAL_ERROR "onnx-ml.proto not found. Run `pip install onnx==1.22.0` or set FRIT_ONNX_DIR.")
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
set(protos onnx/onnx-ml.proto onnx/onnx-data.proto)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${generated}/\\1.upb_minitable.c" OUTPUT_VARIABLE tables)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${generated}/\\1.upb.h" OUTPUT_VARIABLE headers)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${tables} ${headers}
  COMMAND protobuf::protoc --upb_out=${generated} --upb_minitable_out=${generated}
          --plugin=protoc-gen-upb=$<TARGET_FILE:protobuf::protoc-gen-upb>
          --plugin=protoc-gen-upb_minitable=$<TARGET_FILE:protobuf::protoc-gen-upb_minitable> ${protos}
  WORKING_DIRECTORY ${FRIT_ONNX_DIR}/..
  DEPENDS ${FRIT_ONNX_DIR}/onnx-ml.proto)

add_library(frit_onnx_proto STATIC ${tables} ${headers})
target_include_directories(frit_onnx_proto SYSTEM PUBLIC ${generated})
target_link_libraries(frit_onnx_proto PUBLIC protobuf::libupb)
