# libonnxruntime.so.1, in a folder of its own so that it shadows a real one only for those who ask.
set(folder ${PROJECT_BINARY_DIR}/dropin)

# A client needs the version node of the release that it was linked against. An unversioned symbol satisfies any node
# that exists, so each release gets an empty one.
string(REGEX MATCH "^1\\.([0-9]+)" _ ${FRIT_ORT_VERSION})
foreach(minor RANGE ${CMAKE_MATCH_1})
  string(APPEND nodes "VERS_1.${minor} {};\n")
  foreach(patch RANGE 9)
    string(APPEND nodes "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "FRIT_HIDDEN { local: _*; };\n@nodes@" @ONLY)

add_library(frit_dropin SHARED exports.cc)
target_link_libraries(frit_dropin PRIVATE frit_ort_api frit_warnings)
# Threads of RunAsync may outlast a binding's dlclose.
target_link_options(frit_dropin PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map
  LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(frit_dropin PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder})

if(FRIT_PYTHON)
  include(package.cmake)
endif()
