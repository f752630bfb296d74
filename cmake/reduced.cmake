# Keeps only what the models in TENSPEED_REDUCE_TO need. scripts/reduce.py works out what that is.

find_package(Python REQUIRED COMPONENTS Interpreter)
set(script ${PROJECT_SOURCE_DIR}/scripts/reduce.py)
set(generated ${PROJECT_BINARY_DIR}/generated)
execute_process(COMMAND ${Python_EXECUTABLE} ${script} --output ${generated}/reduced ${TENSPEED_REDUCE_TO}
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
include(${generated}/reduced/kept.cmake)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script} ${reduced_models})

# Takes the target's sources that match the pattern away, and adds the other arguments.
function(tenspeed_replace_sources layer pattern)
  get_target_property(sources tenspeed_${layer} SOURCES)
  list(FILTER sources EXCLUDE REGEX ${pattern})
  set_property(TARGET tenspeed_${layer} PROPERTY SOURCES ${sources} ${ARGN})
endfunction()

# The other layers are compiled for size below, or on Arm64 always. The kernels keep their own options.
foreach(layer core runtime cpu)
  target_compile_options(tenspeed_${layer} PRIVATE -Os)
endforeach()

tenspeed_replace_sources(formats "/formats/(onnx/write_model|ort/write).cpp" reduced/no_writers.cpp)
if(NOT keeps_control_flow)
  tenspeed_replace_sources(runtime "/runtime/control_flow.cpp" reduced/no_control_flow.cpp)
endif()

tenspeed_replace_sources(ops "/src/ops/(standard|ml|contrib)/|register_all_operators" ${operator_files}
                         ${generated}/reduced/register.cpp)
set_property(SOURCE ${operator_files} APPEND PROPERTY COMPILE_DEFINITIONS TENSPEED_REGISTERS_OPERATORS)
target_include_directories(tenspeed_ops PRIVATE ${generated})
target_compile_definitions(tenspeed_ops PRIVATE TENSPEED_REDUCED)
target_compile_options(tenspeed_ops PRIVATE "SHELL:-include ops/reduced_build.h" -Os)

set_property(SOURCE passes/optimize.cpp APPEND PROPERTY COMPILE_OPTIONS -include ${generated}/reduced/rewrites.h
             -Wno-unused-parameter)
tenspeed_replace_sources(cpu "/src/cpu/(quantized/)?(${left_out_lowerings}).cpp")
set_property(SOURCE cpu/cpu_provider.cpp APPEND PROPERTY COMPILE_OPTIONS -include ${generated}/reduced/lowerings.h)
if(NOT keeps_byte_products)
  set_property(SOURCE cpu/kernels/quantized_table.cpp cpu/kernels/extension/byte_products.cpp
               APPEND PROPERTY COMPILE_DEFINITIONS TENSPEED_WITHOUT_BYTE_PRODUCTS)
endif()
