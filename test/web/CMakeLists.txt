# The tests of the npm package. They use it as a project does that has installed the archive.
set(project ${CMAKE_CURRENT_BINARY_DIR}/project)
file(CONFIGURE OUTPUT ${project}/package.json CONTENT [[{"private": true}]])
configure_file(types_test.mts ${project} COPYONLY)

add_test(NAME Web.Install WORKING_DIRECTORY ${project} COMMAND sh -c
  "rm -rf node_modules && '${FRIT_NPM}' install --offline --no-save --no-audit --no-update-notifier '${archive}'")
add_test(NAME Web.Models COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_models.py ${project}/models)
set_tests_properties(Web.Install Web.Models PROPERTIES FIXTURES_SETUP web_project)

foreach(name Node Chromium Example)
  string(TOLOWER ${name}_test.js script)
  add_test(NAME Web.${name} COMMAND node ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${project})
endforeach()
# Emscripten comes with TypeScript.
add_test(NAME Web.Types WORKING_DIRECTORY ${project}
  COMMAND node ${EMSCRIPTEN_ROOT_PATH}/node_modules/typescript/bin/tsc
  --noEmit --strict --module nodenext --target es2022 types_test.mts)
set_tests_properties(Web.Node Web.Chromium Web.Example Web.Types PROPERTIES FIXTURES_REQUIRED web_project
  SKIP_RETURN_CODE 77 TIMEOUT 900)
