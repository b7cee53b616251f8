# WebAssembly. Linux.cmake says what this file defines.

set(frit_system_sources posix.cc web.cc)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(FRIT_ORT_INCLUDE_DIR OFF) # Plugins and the drop-in are shared libraries.

# A page must download the code, so only the layers that a run spends its time in are built for speed.
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_RELEASE "-Oz -DNDEBUG")
endforeach()
function(frit_build_hot_layers_for_speed)
  frit_precompile(frit_fast_headers)
  set_target_properties(frit_base frit_cpu PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM frit_fast_headers)
  add_dependencies(frit_base frit_fast_headers)
  add_dependencies(frit_cpu frit_fast_headers)
  foreach(target frit_fast_headers frit_base frit_cpu)
    target_compile_options(${target} PRIVATE -O2)
  endforeach()
endfunction()
cmake_language(DEFER CALL frit_build_hot_layers_for_speed)

# xxHash includes this inside extern "C", where its templates do not compile.
cmake_language(DEFER CALL set_property SOURCE src/base/digest.cc APPEND PROPERTY COMPILE_OPTIONS --include=emscripten.h)

# Nothing guards the end of a stack, so the first thread's is as large as on Linux. The others run only kernels' loops.
add_link_options(-sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=8MB -sDEFAULT_PTHREAD_STACK_SIZE=1MB
  -Wno-pthreads-mem-growth -Wno-version-check)

# The command and the tests run in Node, and see its files and its environment. Binaryen, which -O2 would call on, takes
# minutes over each.
function(frit_link_for_node target)
  set(environment ${PROJECT_SOURCE_DIR}/cmake/systems/node_environment.js)
  target_link_options(${target} PRIVATE -O1 -sENVIRONMENT=node,worker -sNODERAWFS -sEXIT_RUNTIME
    --pre-js=${environment})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${environment})
endfunction()
cmake_language(DEFER CALL frit_link_for_node frit_cli)
cmake_language(DEFER CALL target_compile_options frit_cli PRIVATE -fexperimental-library) # For std::jthread.
if(FRIT_BUILD_TESTS)
  cmake_language(DEFER CALL frit_link_for_node frit_kernel_tests)
endif()

function(frit_add_library)
  add_library(frit STATIC)
  # The linker would leave a module that only registers itself in the archive.
  target_link_libraries(frit INTERFACE frit_layers)
endfunction()
