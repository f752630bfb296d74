# Every dependency is used as headers only: the system's where it has them, else a pinned release.
include(FetchContent)

function(tenspeed_dependency name header repository tag include_folder)
  find_path(TENSPEED_${name}_INCLUDE ${header})
  set(folder ${TENSPEED_${name}_INCLUDE})
  if(NOT folder)
    # SOURCE_SUBDIR names no folder, so that the dependency's own build is not run.
    FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
                         SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(folder ${${name}_SOURCE_DIR}/${include_folder})
  endif()
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE ${folder})
endfunction()

tenspeed_dependency(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.1.2 include)
tenspeed_dependency(fmt fmt/core.h fmtlib/fmt 9.1.0 include)
tenspeed_dependency(highway hwy/highway.h google/highway 1.0.3 .)
tenspeed_dependency(json nlohmann/json.hpp nlohmann/json v3.11.2 single_include)
tenspeed_dependency(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
tenspeed_dependency(xxhash xxhash.h Cyan4973/xxHash v0.8.1 .)

find_package(Threads REQUIRED)
