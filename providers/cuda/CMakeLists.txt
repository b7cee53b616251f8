# The provider's host code needs no toolkit. The module and the test harness each add a Device and the kernels to it.
file(GLOB host_sources CONFIGURE_DEPENDS *.cc operators/*.cc)
add_library(frit_cuda_host OBJECT ${host_sources})
target_link_libraries(frit_cuda_host PRIVATE frit_private)
target_precompile_headers(frit_cuda_host REUSE_FROM frit_headers)

if(NOT FRIT_CUDNN_LIBRARY)
  return()
endif()

# Generated kernels include these headers, so the module carries their text.
foreach(name arguments combine elements functions intrinsics intrinsics_ptx threads)
  file(READ kernels/${name}.h text)
  string(APPEND kernel_headers "{\"providers/cuda/kernels/${name}.h\", R\"header(${text})header\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/${name}.h)
endforeach()
file(CONFIGURE OUTPUT kernel_headers.inc CONTENT "@kernel_headers@" @ONLY)

# It is linked to NVIDIA's libraries in the module, and to the stub runtime in the tests.
file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cc)
add_library(frit_cuda_gpu STATIC ${gpu_sources})
target_include_directories(frit_cuda_gpu SYSTEM
  PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${FRIT_CUDNN_INCLUDE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(frit_cuda_gpu PRIVATE frit_private)
target_precompile_headers(frit_cuda_gpu REUSE_FROM frit_headers)

frit_module(cuda_device gpu/flash_kernels.cu gpu/kernels.cu)
target_link_libraries(frit_cuda_device PRIVATE frit_cuda_host $<LINK_LIBRARY:WHOLE_ARCHIVE,frit_cuda_gpu>
  CUDA::cudart_static CUDA::cublasLt CUDA::nvrtc ${FRIT_CUDNN_LIBRARY})
target_compile_options(frit_cuda_device PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${kernel_options}>")
set_target_properties(frit_cuda_device PROPERTIES CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON
  INSTALL_RPATH_USE_LINK_PATH ON)

frit_module(cuda gate/module.cc)
target_link_libraries(frit_cuda PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(frit_cuda frit_cuda_device)
