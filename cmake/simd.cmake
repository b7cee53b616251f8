# frit_simd: Highway, held to the targets that Frit dispatches over: AVX-512, AVX2 and the architecture's baseline
# (SSE2, NEON, WebAssembly's, or plain C++). Each further target would compile every kernel once more.
add_library(frit_simd INTERFACE)
target_link_libraries(frit_simd INTERFACE hwy::hwy)
target_compile_definitions(frit_simd INTERFACE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_WASM|HWY_EMU128|HWY_SCALAR))")
# On Arm, GCC schedules before it allocates registers, and lifts so many loads that a tile's sums spill.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_options(frit_simd INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-schedule-insns>)
endif()
