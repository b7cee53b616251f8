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

# All that it does is in this module. loader.cc says why.
add_library(frit_dropin_module MODULE module.cc)
target_link_libraries(frit_dropin_module PRIVATE frit frit_ort_api frit_warnings)
frit_export_entry_points(frit_dropin_module)
set_target_properties(frit_dropin_module PROPERTIES OUTPUT_NAME frit_dropin LIBRARY_OUTPUT_DIRECTORY ${folder})

add_library(frit_dropin SHARED exports.cc loader.cc)
target_include_directories(frit_dropin PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(frit_dropin SYSTEM PRIVATE ${FRIT_ORT_INCLUDE_DIR})
target_compile_definitions(frit_dropin PRIVATE FRIT_ORT_VERSION="${FRIT_ORT_VERSION}")
target_link_libraries(frit_dropin PRIVATE frit_warnings ${CMAKE_DL_LIBS})
# It links no libstdc++, or the system's would come before the one that is installed with Frit.
target_compile_options(frit_dropin PRIVATE -fno-exceptions)
# A binding's dlclose must not unload it, as threads of RunAsync may outlast that.
target_link_options(frit_dropin PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map
  LINKER:--no-undefined LINKER:--as-needed LINKER:-z,nodelete)
# An install writes its own folder over the RPATH, so that has room for a long one.
string(REPEAT /. 200 room)
set_target_properties(frit_dropin PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder}
  BUILD_RPATH "${folder};${folder}${room}")
add_dependencies(frit_dropin frit_dropin_module)

# Before 1.19, each release was a soname of its own.
foreach(release 10.0 11.0 11.1 12.0 12.1 13.1 14.0 14.1 15.0 15.1 16.0 16.1 16.2 16.3 17.0 17.1 17.3 18.0 18.1)
  file(CREATE_LINK libonnxruntime.so.1 ${folder}/libonnxruntime.so.1.${release} SYMBOLIC)
  list(APPEND old_names ${folder}/libonnxruntime.so.1.${release})
endforeach()

if(FRIT_PYTHON)
  include(package.cmake)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT FRIT_SANITIZE)
  include(install.cmake)
endif()
