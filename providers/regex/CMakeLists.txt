if(FRIT_LINK_MODULES)
  frit_module(regex module.cc ENTRY_POINT frit_compile_regex DECLARED_IN providers/regex/module.h)
  target_link_libraries(frit_regex PRIVATE re2::re2)
  return()
endif()

# The module links a copy of RE2 that needs no newer libstdc++ than the rest of Frit. older_runtime.py says how.
set(older_runtime ${PROJECT_SOURCE_DIR}/cmake/older_runtime.py)
set(re2_copy ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/frit_re2.so)
add_custom_command(OUTPUT ${re2_copy}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:re2::re2> ${re2_copy}
  COMMAND Python3::Interpreter -B ${older_runtime} --rename ${re2_copy}
  DEPENDS ${older_runtime} $<TARGET_FILE:re2::re2>)
add_custom_target(frit_re2_copy DEPENDS ${re2_copy})
add_library(frit_re2 SHARED IMPORTED)
set_target_properties(frit_re2 PROPERTIES IMPORTED_LOCATION ${re2_copy} IMPORTED_SONAME frit_re2.so
  INTERFACE_INCLUDE_DIRECTORIES $<TARGET_PROPERTY:re2::re2,INTERFACE_INCLUDE_DIRECTORIES>
  INTERFACE_LINK_LIBRARIES $<TARGET_PROPERTY:re2::re2,INTERFACE_LINK_LIBRARIES>)
add_dependencies(frit_re2 frit_re2_copy)

add_library(frit_regex MODULE module.cc)
target_include_directories(frit_regex PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(frit_regex PRIVATE frit_warnings frit_re2)
target_link_options(frit_regex PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module.map)
add_dependencies(frit frit_regex)
