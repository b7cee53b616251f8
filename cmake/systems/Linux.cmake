# What each file in this folder defines for its system:
#
#   frit_system_sources               Its part of src/base/system/.
#   frit_system_libraries             What those need.
#   frit_add_library()                Adds the target frit, which shows its interface alone.
#   frit_export_entry_points(TARGET)  Hides all of a module but its frit_* functions.

set(frit_system_sources linux.cc posix.cc procfs.cc)
set(frit_system_libraries ${CMAKE_DL_LIBS})

function(frit_add_library)
  add_library(frit SHARED)
  if(NOT FRIT_LINK_MODULES)
    set(private [[extern "C++" { frit::*; typeinfo?for?frit::*; typeinfo?name?for?frit::*; vtable?for?frit::*; };]])
    set(for_modules "global: ${private}")
  endif()
  configure_file(cmake/frit.map.in frit.map @ONLY)
  target_link_options(frit PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/frit.map LINKER:-Bsymbolic-functions
    LINKER:--build-id=sha1) # The weight cache tells builds apart by it.
  set_target_properties(frit PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endfunction()

function(frit_export_entry_points target)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/module.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()
