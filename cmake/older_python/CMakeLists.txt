# frit._core for Python_EXECUTABLE, a Python from before nanobind's stable ABI. tools/dev/wheels.py builds this, and
# installs it into the package at CMAKE_INSTALL_PREFIX, whose libfrit it links.
cmake_minimum_required(VERSION 3.25)
project(frit_older_python LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/settings.cmake)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(dlpack REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS ${root}/python/*.cc)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NB_DOMAIN frit ${sources})
target_include_directories(_core PRIVATE ${root} ${root}/include)
target_link_libraries(_core PRIVATE ${CMAKE_INSTALL_PREFIX}/lib/libfrit.so.0 dlpack::dlpack)

install(TARGETS _core DESTINATION .)
install(CODE [[file(RPATH_SET FILE "${CMAKE_INSTALL_PREFIX}/$<TARGET_FILE_NAME:_core>"
  NEW_RPATH "$ORIGIN/lib:$ORIGIN/lib/frit")]])
