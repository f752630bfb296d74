# libtenspeed_cuda.so. It needs only the toolkit's headers, since it opens NVIDIA's libraries at run time.
set(toolkit_hints ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(TENSPEED_CUDA_INCLUDE cublasLt.h HINTS ${toolkit_hints} PATH_SUFFIXES include)
find_path(TENSPEED_CUDNN_INCLUDE cudnn_graph.h HINTS ${toolkit_hints} PATH_SUFFIXES include)
if(TENSPEED_CUDA_INCLUDE AND EXISTS ${TENSPEED_CUDA_INCLUDE}/nvrtc.h)
  file(STRINGS ${TENSPEED_CUDA_INCLUDE}/cuda.h version_13 REGEX "define CUDA_VERSION 13")
endif()
if(NOT version_13 OR NOT TENSPEED_CUDNN_INCLUDE)
  message(STATUS "No headers of CUDA 13 and cuDNN 9, so no GPU provider")
  return()
endif()
add_library(deps::cuda INTERFACE IMPORTED GLOBAL)
target_include_directories(deps::cuda INTERFACE ${TENSPEED_CUDA_INCLUDE} ${TENSPEED_CUDNN_INCLUDE})

tenspeed_layer(cuda USES cache PRIVATE deps::cuda EXCLUDE "/library.cpp$")
set_source_files_properties(library.cpp engine/caches.cpp PROPERTIES COMPILE_DEFINITIONS TENSPEED_VERSION="${PROJECT_VERSION}")
# It only sets work up.
target_compile_options(tenspeed_cuda PRIVATE $<$<CONFIG:Release>:-O1>)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
foreach(kernel ${kernels})
  get_filename_component(name ${kernel} NAME)
  file(READ ${kernel} text)
  string(APPEND entries "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(CONFIGURE OUTPUT kernel_files.cpp @ONLY CONTENT [=[
#include "cuda/driver/function.h"
std::span<const tenspeed::cuda::KernelFile> tenspeed::cuda::kernel_files() {
  static constexpr KernelFile kFiles[] = {@entries@};
  return kFiles;
}
]=])
target_sources(tenspeed_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)

add_library(tenspeed_gpu_library MODULE library.cpp)
target_link_libraries(tenspeed_gpu_library PRIVATE tenspeed_cuda deps::cuda)
target_link_options(tenspeed_gpu_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
set_target_properties(tenspeed_gpu_library PROPERTIES OUTPUT_NAME tenspeed_cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
