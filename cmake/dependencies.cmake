# Every dependency but RE2 is used as headers only: the system's where it has them, else a pinned release.
include(FetchContent)

# Sets NAME_FOLDER, whose last part is NAME.
function(tenspeed_fetch name repository tag)
  set(shallow ON)
  if(tag MATCHES "^[0-9a-f]+$")
    set(shallow OFF) # a shallow clone cannot reach a commit that has no tag
  endif()
  # SOURCE_SUBDIR names no folder, so that the dependency's own build is not run.
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ${shallow}
                       SOURCE_DIR ${FETCHCONTENT_BASE_DIR}/sources/${name} SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  set(${name}_FOLDER ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

function(tenspeed_dependency name header repository tag include_folder)
  find_path(TENSPEED_${name}_INCLUDE ${header})
  set(folder ${TENSPEED_${name}_INCLUDE})
  if(NOT folder)
    tenspeed_fetch(${name} ${repository} ${tag})
    set(folder ${${name}_FOLDER}/${include_folder})
  endif()
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE ${folder})
endfunction()

tenspeed_dependency(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.1.2 include)
tenspeed_dependency(flatbuffers flatbuffers/flatbuffers.h google/flatbuffers v2.0.8 include)
tenspeed_dependency(fmt fmt/core.h fmtlib/fmt 9.1.0 include)
tenspeed_dependency(highway hwy/highway.h google/highway 1.0.3 .)
tenspeed_dependency(json nlohmann/json.hpp nlohmann/json v3.11.2 single_include)
tenspeed_dependency(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
tenspeed_dependency(toml toml++/toml.h marzer/tomlplusplus v3.3.0 include)
tenspeed_dependency(xxhash xxhash.h Cyan4973/xxHash v0.8.1 .)
if(TENSPEED_WITH_IMAGES)
  tenspeed_dependency(stb stb/stb_image.h nothings/stb 8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55 ..)
endif()
if(TENSPEED_WITH_REGEX)
  include(${CMAKE_CURRENT_LIST_DIR}/re2.cmake)
endif()

find_package(Threads REQUIRED)
