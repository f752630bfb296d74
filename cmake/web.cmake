# Settings for the whole of a build with Emscripten.

# The same objects serve a page that has threads and one that has none.
add_compile_options(-pthread -fwasm-exceptions -msimd128 -Wno-unused-command-line-argument)
# A module never exits.
add_compile_options(-fno-c++-static-destructors)
add_link_options(-pthread -fwasm-exceptions)
# Each layer has its own level.
string(REGEX REPLACE "-O[23]" "" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
# ccache cannot keep what uses a precompiled header, and that header saves more.
set(CMAKE_CXX_COMPILER_LAUNCHER "")
# RE2 would have to be compiled for the target.
set(TENSPEED_WITH_REGEX OFF)

# The host's header-only libraries serve, through links, since its C library in the same folder must stay out of sight.
set(host_headers ${PROJECT_BINARY_DIR}/host)
file(MAKE_DIRECTORY ${host_headers}/include)
foreach(name CLI flatbuffers fmt hwy nlohmann protozero stb toml++ xxhash.h)
  if(EXISTS /usr/include/${name})
    file(CREATE_LINK /usr/include/${name} ${host_headers}/include/${name} SYMBOLIC)
  endif()
endforeach()
list(APPEND CMAKE_FIND_ROOT_PATH ${host_headers})
include_directories(SYSTEM ${host_headers}/include)

# Optimises that layer at `level`. The remaining arguments are headers that most of its files include: parsing those
# once saves half of the build's time.
function(tenspeed_web_layer layer level)
  target_compile_options(tenspeed_${layer} PRIVATE $<$<CONFIG:Release>:${level}>)
  target_precompile_headers(tenspeed_${layer} PRIVATE <algorithm> <cmath> <functional> <map> <memory> <optional> <span>
                                                      <string> <unordered_map> <vector> <core/check.h> ${ARGN})
endfunction()
