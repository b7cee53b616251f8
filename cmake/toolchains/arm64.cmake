# Linux on Arm64, by conda-forge's cross compiler, which is on the path.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-conda-linux-gnu-g++)
# Its C++ library is newer than most systems'. The unwinder stays the system's, which glibc uses to end a thread.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--gc-sections")
endforeach()
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-sysroot OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libgcc_s.so.1 OUTPUT_VARIABLE unwinder)
cmake_path(GET unwinder PARENT_PATH runtime)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-execve-aarch64 -L ${sysroot} -E LD_LIBRARY_PATH=${runtime})
