# As Linux.cmake. A DLL shows what its .def file lists.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR NOT MINGW)
  message(FATAL_ERROR "Frit for Windows takes clang with the target x86_64-w64-mingw32, not ${CMAKE_CXX_COMPILER}: "
    "GCC spills AVX registers to misaligned addresses there, and MSVC lacks the kernels' inline assembly. "
    "Use the preset windows.")
endif()
if(NOT FRIT_LINK_MODULES)
  message(FATAL_ERROR "Frit for Windows links its providers in: set FRIT_BUILD_DEPENDENCIES or FRIT_LINK_MODULES.")
endif()

file(GLOB frit_system_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src/base/system
  src/base/system/windows/*.cc)
set(frit_system_libraries synchronization)

# Windows 10. The last gives M_PI.
add_compile_definitions(_WIN32_WINNT=0x0A00 NTDDI_VERSION=0x0A000006 WIN32_LEAN_AND_MEAN _USE_MATH_DEFINES)
add_compile_options(-Wno-unused-command-line-argument)
# Users need no DLL of the compiler's. The weight cache tells builds apart by their id.
add_link_options(-static LINKER:--gc-sections LINKER:--build-id)
foreach(kind SHARED_LIBRARY SHARED_MODULE IMPORT_LIBRARY)
  set(CMAKE_${kind}_PREFIX "")
endforeach()
# MSVC's linker reads these too.
set(CMAKE_IMPORT_LIBRARY_SUFFIX .lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Windows looks for a DLL beside the program.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# Exports the frit_* functions that are named in the lines of `file` which match `pattern`.
function(frit_export_functions target file pattern)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(STRINGS ${file} lines REGEX ${pattern})
  string(REGEX MATCHALL "frit_[a-z0-9_]+\\(" names "${lines}")
  string(REPLACE "(" "" names "${names}")
  list(JOIN names "\n  " names)
  set(definitions ${PROJECT_BINARY_DIR}/lib/${target}.def)
  file(CONFIGURE OUTPUT ${definitions} CONTENT "LIBRARY @target@.dll\nEXPORTS\n  @names@\n" @ONLY)
  target_sources(${target} PRIVATE ${definitions})
endfunction()

function(frit_add_library)
  add_library(frit SHARED)
  frit_export_functions(frit ${PROJECT_SOURCE_DIR}/include/frit/frit.h "^[a-z]")
endfunction()

function(frit_export_entry_points target)
  get_target_property(source ${target} SOURCES)
  frit_export_functions(${target} ${CMAKE_CURRENT_SOURCE_DIR}/${source} "^extern \"C\"")
endfunction()
