# WebAssembly with SIMD, threads and native exceptions, by the Emscripten that is on the path.
find_program(FRIT_EMCC emcc REQUIRED)
file(REAL_PATH ${FRIT_EMCC} emcc)
cmake_path(GET emcc PARENT_PATH emscripten)
include(${emscripten}/cmake/Modules/Platform/Emscripten.cmake)
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-msimd128 -pthread -fwasm-exceptions -Wno-unused-command-line-argument")
endforeach()
