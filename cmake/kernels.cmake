# Compiles src/cpu/kernels for one instruction set, in the namespace of that name, and adds the result to `target`.
# The other arguments are the compiler's options, and after ONLY, the files to take instead of all.
function(tenspeed_kernels target isa)
  cmake_parse_arguments(ARG "" "" ONLY ${ARGN})
  if(NOT ARG_ONLY)
    set(ARG_ONLY *.cpp)
  endif()
  list(TRANSFORM ARG_ONLY PREPEND ${PROJECT_SOURCE_DIR}/src/cpu/kernels/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_ONLY})
  add_library(tenspeed_kernels_${isa} OBJECT ${sources})
  target_include_directories(tenspeed_kernels_${isa} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  target_link_libraries(tenspeed_kernels_${isa} PRIVATE deps::highway)
  target_compile_definitions(tenspeed_kernels_${isa} PRIVATE TENSPEED_ISA=${isa} HWY_COMPILE_ONLY_STATIC)
  # The kernels say where they multiply and add in one step; the compiler must not choose differently in a loop's tail.
  target_compile_options(tenspeed_kernels_${isa} PRIVATE ${ARG_UNPARSED_ARGUMENTS} -ffp-contract=off
                                                         $<$<CONFIG:Release>:-O3> $<$<CONFIG:Debug>:-O1>)
  # Clang takes minutes to optimise one instrumented file of these, and seconds not to.
  if(TENSPEED_FUZZ)
    target_compile_options(tenspeed_kernels_${isa} PRIVATE -O0 "SHELL:-mllvm -asan-stack=0")
  endif()
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:tenspeed_kernels_${isa}>)
endfunction()

# NEON is the baseline. Later instructions replace only the products.
function(tenspeed_arm64_kernels target)
  # Highway asks for the cryptography instructions too, which no kernel uses.
  tenspeed_kernels(${target} baseline -march=armv8-a+crypto)
  set(newer -march=armv8.2-a+crypto)
  set(bytes integer_products.cpp arm/span_products.cpp arm/byte_products.cpp)
  tenspeed_kernels(${target} dotprod ${newer}+dotprod -DTENSPEED_BYTE_FACTORS=4 ONLY ${bytes})
  tenspeed_kernels(${target} i8mm ${newer}+dotprod+i8mm -DTENSPEED_BYTE_FACTORS=8 ONLY ${bytes})
  foreach(precision bf16 fp16)
    set(source ${PROJECT_SOURCE_DIR}/src/cpu/kernels/arm/${precision}_products.cpp)
    target_sources(tenspeed_kernels_baseline PRIVATE ${source})
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS ${newer}+${precision})
  endforeach()
endfunction()

function(tenspeed_kernels_for_this_architecture target)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    tenspeed_arm64_kernels(${target})
    return()
  endif()
  tenspeed_kernels(${target} baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # Highway asks for AES and CLMUL too, which no kernel uses.
    set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -maes -mpclmul)
    tenspeed_kernels(${target} avx2 ${avx2} -mtune=haswell)
    tenspeed_kernels(${target} avx512 ${avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw -mtune=icelake-server)
    set(bf16 ${PROJECT_SOURCE_DIR}/src/cpu/kernels/x86/bf16_products.cpp)
    target_sources(tenspeed_kernels_avx512 PRIVATE ${bf16} ${PROJECT_SOURCE_DIR}/src/cpu/kernels/x86/byte_tiles.cpp)
    set_source_files_properties(${bf16} PROPERTIES COMPILE_OPTIONS -mavx512bf16)
  endif()
endfunction()
