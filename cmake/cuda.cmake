# Enables CUDA and sets FRIT_CUDNN_LIBRARY if nvcc 12.8 or newer works with the C++ compiler, and cuDNN is installed.
include(CheckLanguage)

if(NOT DEFINED CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Code for 80 also runs on 86 and 89. The last comes as PTX too, for cards that are newer still.
  set(architectures 80-real 90-real 100-real 120)
  if(developing)
    set(architectures 90)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The compute capabilities to build for, 80 or newer")
endif()

check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  find_package(CUDAToolkit 12.8)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "No working nvcc 12.8 or newer: libfrit_cuda.so is not built")
  return()
endif()

# A kernel that spills registers is slow, and without a GPU nothing else shows it. What spills depends on the compiler
# and the card, so it is an error only with those that CI builds for. ptxas also spills a few words just to fit one
# more block on an SM; a kernel stops that by setting kResidentBlocks.
set(kernel_options -Xptxas=--warn-on-spills)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_EQUAL 13.0.88 AND CMAKE_CUDA_ARCHITECTURES STREQUAL 90 AND NOT CMAKE_CUDA_FLAGS)
  set(checks_kernels ON)
  list(APPEND kernel_options -Xptxas=--warning-as-error --compress-mode=none) # A test reads the PTX.
endif()

find_path(FRIT_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(FRIT_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT FRIT_CUDNN_LIBRARY)
  message(WARNING "No cuDNN: libfrit_cuda.so is not built. Install cuDNN 9, or add its folder to CMAKE_PREFIX_PATH.")
endif()
