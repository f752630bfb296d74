cmake_minimum_required(VERSION 3.25)
project(tenspeed VERSION 0.1.0 DESCRIPTION "An ONNX inference engine" LANGUAGES CXX)

option(TENSPEED_BUILD_TESTS "Build the C++ tests" OFF)
option(TENSPEED_BUILD_PYTHON "Build the Python module" OFF)
option(TENSPEED_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Only the CPU kernels gain from -O3, which makes everything else slower to build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
                    $<$<BOOL:${TENSPEED_WERROR}>:-Werror>)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/dependencies.cmake)
include(cmake/kernels.cmake)
include(cmake/layers.cmake)

add_subdirectory(src)
add_subdirectory(cli)
include(cmake/install.cmake)
if(TENSPEED_BUILD_PYTHON)
  add_subdirectory(bindings/python)
endif()
if(TENSPEED_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
