tenspeed_layer(core)
target_include_directories(tenspeed_core PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tenspeed_core PUBLIC deps::fmt Threads::Threads ${CMAKE_DL_LIBS})

tenspeed_layer(graph USES core PRIVATE deps::xxhash)

tenspeed_layer(ops USES graph)
tenspeed_register_all(tenspeed_ops register_all_operators HEADER ops/registry.h NAMESPACE tenspeed TYPE OpRegistry
                      FOLDERS ops/standard ops/ml ops/contrib)
if(TENSPEED_WITH_IMAGES)
  target_link_libraries(tenspeed_ops PRIVATE deps::stb)
  set_source_files_properties(ops/support/image.cpp PROPERTIES COMPILE_DEFINITIONS TENSPEED_WITH_IMAGES)
endif()
if(TENSPEED_WITH_REGEX)
  target_link_libraries(tenspeed_ops PRIVATE deps::re2)
  set_source_files_properties(ops/support/regex.cpp PROPERTIES COMPILE_DEFINITIONS TENSPEED_WITH_REGEX)
endif()

tenspeed_layer(formats USES ops PRIVATE deps::flatbuffers deps::protozero)
tenspeed_layer(passes USES ops PRIVATE deps::xxhash)
tenspeed_layer(runtime USES ops)
tenspeed_layer(cache USES formats runtime PRIVATE deps::xxhash)

tenspeed_layer(cpu USES runtime EXCLUDE "/src/cpu/kernels/")
tenspeed_kernels_for_this_architecture(tenspeed_cpu)

if(TENSPEED_REDUCE_TO)
  include(${PROJECT_SOURCE_DIR}/cmake/reduced.cmake)
endif()

tenspeed_layer(session USES cache cpu formats passes PRIVATE deps::json)
tenspeed_build_id(tenspeed_session core graph ops formats passes runtime cache cpu)
set_source_files_properties(session/version.cpp PROPERTIES COMPILE_DEFINITIONS TENSPEED_VERSION="${PROJECT_VERSION}")

tenspeed_layer(quantize USES session)
add_library(tenspeed_tools INTERFACE)
target_link_libraries(tenspeed_tools INTERFACE tenspeed_quantize)
foreach(tool stage diagnose)
  add_subdirectory(${tool})
  target_link_libraries(tenspeed_tools INTERFACE tenspeed_${tool})
endforeach()

if(TENSPEED_WITH_CUDA AND LINUX AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(cuda)
endif()

if(TENSPEED_FUZZ)
  target_compile_options(tenspeed_formats PRIVATE -fsanitize-coverage=trace-cmp)
endif()
