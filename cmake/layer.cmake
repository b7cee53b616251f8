# All of libfrit's code, for it and for the programs that hold that code themselves.
add_library(frit_layers INTERFACE)

function(frit_add_to_layers objects)
  target_sources(frit_layers INTERFACE $<TARGET_OBJECTS:${objects}>)
  target_link_libraries(frit_layers INTERFACE $<LINK_ONLY:${objects}>)
endfunction()

# frit_layer(NAME FOLDER [USES library...]): one layer of libfrit, built from every source below FOLDER.
function(frit_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" USES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/src/base/system/") # cmake/systems/ chooses among these.
  add_library(frit_${name} OBJECT ${sources})
  target_link_libraries(frit_${name} PRIVATE frit_private ${layer_USES})
  target_precompile_headers(frit_${name} REUSE_FROM frit_headers)
  frit_add_to_layers(frit_${name})
endfunction()

# frit_module(NAME source... [ENTRY_POINT function DECLARED_IN header] [APART]): a provider, or another module as
# src/base/modules.h has them. It is libfrit_NAME.so or, with FRIT_LINK_MODULES, objects. Those go into libfrit unless
# they are APART.
function(frit_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module APART "ENTRY_POINT;DECLARED_IN" "")
  if(NOT FRIT_LINK_MODULES)
    add_library(frit_${name} MODULE ${module_UNPARSED_ARGUMENTS})
    target_link_libraries(frit_${name} PRIVATE frit frit_private)
    frit_export_entry_points(frit_${name})
    return()
  endif()

  if(NOT module_ENTRY_POINT)
    set(module_ENTRY_POINT frit_create_provider)
    set(module_DECLARED_IN src/provider/module.h)
  endif()
  file(CONFIGURE OUTPUT link_${name}.cc @ONLY CONTENT [[
#include "@module_DECLARED_IN@"
#include "src/base/modules.h"
static const frit::LinkedModule kModule("@name@", reinterpret_cast<void*>(&@module_ENTRY_POINT@));
]])
  add_library(frit_${name} OBJECT ${module_UNPARSED_ARGUMENTS} ${CMAKE_CURRENT_BINARY_DIR}/link_${name}.cc)
  target_link_libraries(frit_${name} PRIVATE frit_private)
  # Every provider's entry point has the same name.
  target_compile_definitions(frit_${name} PRIVATE ${module_ENTRY_POINT}=${name}_entry_point)
  if(NOT module_APART)
    frit_add_to_layers(frit_${name})
  endif()
endfunction()
