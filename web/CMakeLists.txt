# The npm package: its files in the build's web/package/, and packed as web/frit-web-VERSION.tgz.
set(package ${CMAKE_CURRENT_BINARY_DIR}/package)
configure_file(package.json.in ${package}/package.json @ONLY)
configure_file(${PROJECT_SOURCE_DIR}/docs/web.md ${package}/README.md COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${package}/LICENSE COPYONLY)

# The module exports the functions of frit.h that the scripts name, and the linker drops what those do not need.
set(exports _malloc _free)
file(GLOB scripts CONFIGURE_DEPENDS *.js *.d.ts)
foreach(script IN LISTS scripts)
  configure_file(${script} ${package} COPYONLY)
  file(READ ${script} text)
  string(REGEX MATCHALL "'frit_[a-z_]+" names "${text}")
  list(TRANSFORM names REPLACE "'" _)
  list(APPEND exports ${names})
endforeach()
list(REMOVE_DUPLICATES exports)
list(SORT exports)
list(JOIN exports , exports)

add_executable(frit_web_module)
target_link_libraries(frit_web_module PRIVATE frit_layers)
target_link_options(frit_web_module PRIVATE -O2 --no-entry -sEXPORT_ES6 -sENVIRONMENT=web,worker,node
  -sEXPORTED_FUNCTIONS=${exports} -sEXPORTED_RUNTIME_METHODS=wasmMemory -sPTHREAD_POOL_SIZE=Module.helperThreads)
set_target_properties(frit_web_module PROPERTIES OUTPUT_NAME frit RUNTIME_OUTPUT_DIRECTORY ${package}
  LINKER_LANGUAGE CXX)

find_program(FRIT_NPM npm REQUIRED)
set(archive ${CMAKE_CURRENT_BINARY_DIR}/frit-web-${PROJECT_VERSION}.tgz)
add_custom_command(OUTPUT ${archive}
  COMMAND ${FRIT_NPM} pack ${package} --offline --no-update-notifier --loglevel=error
  DEPENDS frit_web_module ${scripts} ${package}/package.json ${package}/README.md)
add_custom_target(frit_web ALL DEPENDS ${archive})

if(FRIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(${PROJECT_SOURCE_DIR}/test/web tests)
endif()
