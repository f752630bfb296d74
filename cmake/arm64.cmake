# Settings for every Arm64 build, native or cross.

# Fused steps would make the plain kernels round otherwise than on x86. The ABI notes concern compilers before GCC 10.
add_compile_options(-ffp-contract=off -Wno-psabi)
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)

# Phones and boards are short of memory, so what runs only while a model loads is compiled for size.
set(loading_targets graph formats passes cache session quantize diagnose stage cli)
list(TRANSFORM loading_targets PREPEND tenspeed_)
add_compile_options("$<$<AND:$<CONFIG:Release>,$<IN_LIST:$<TARGET_PROPERTY:NAME>,${loading_targets}>>:-Os>")

if(CMAKE_CROSSCOMPILING AND TENSPEED_BUILD_TESTS)
  set(TENSPEED_GOOGLETEST_SOURCES /usr/src/googletest CACHE PATH "GoogleTest's sources, for a cross build")
  set(INSTALL_GTEST OFF)
  include(FetchContent)
  FetchContent_Declare(GTest SOURCE_DIR ${TENSPEED_GOOGLETEST_SOURCES} OVERRIDE_FIND_PACKAGE)
  add_compile_options("$<$<IN_LIST:$<TARGET_PROPERTY:NAME>,gtest;gtest_main;gmock>:-O0>")
endif()
