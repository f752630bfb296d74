# One library under the names of NVIDIA's four, in a folder for TENSPEED_CUDA_LIBRARY_PATH.
find_library(TENSPEED_NVRTC libnvrtc.so.13 HINTS ${TENSPEED_CUDA_INCLUDE}/.. PATH_SUFFIXES lib lib64)
if(NOT TENSPEED_NVRTC OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(emulated_gpu MODULE ${sources})
target_link_libraries(emulated_gpu PRIVATE deps::cuda ${CMAKE_DL_LIBS})
target_compile_options(emulated_gpu PRIVATE -O2 -mavx2 -mf16c -fno-strict-aliasing)
set_source_files_properties(nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
  "EMULATOR_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}\";KERNEL_CACHE=\"${CMAKE_CURRENT_BINARY_DIR}/kernels\";REAL_NVRTC=\"${TENSPEED_NVRTC}\"")
foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK libemulated_gpu.so ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()
