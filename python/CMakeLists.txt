# The package frit: importable from python/ in the build folder, and installed into the wheel as the component python.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/frit)
nanobind_add_module(frit_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN frit arrays.cc binding.cc capsule.cc)
target_include_directories(frit_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(frit_python PRIVATE frit frit_warnings dlpack::dlpack)
set_target_properties(frit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(frit_python frit_cli)

# Links, so that an edit needs no build.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*.py frit/*.pyi frit/py.typed
  frit/capi/*.py)
file(MAKE_DIRECTORY ${package}/capi)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/frit/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

install(TARGETS frit_python DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(CODE [[file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/$<TARGET_FILE_NAME:frit_python>"
  NEW_RPATH "$ORIGIN/lib:$ORIGIN/lib/frit")]] COMPONENT python EXCLUDE_FROM_ALL)
