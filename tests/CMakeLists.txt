find_package(GTest REQUIRED)

# Test code gains nothing from optimisation but build time.
add_compile_options(-O0)

add_library(model_builder STATIC model_builder.cpp)
target_link_libraries(model_builder PUBLIC tenspeed_session GTest::gtest)
# Except this, where tests would spend half their time on drawing and comparing numbers.
target_compile_options(model_builder PRIVATE -O2)

# One program for each folder.
function(tenspeed_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1)
endfunction()

tenspeed_tests(core tenspeed_core)
tenspeed_tests(graph tenspeed_graph)
tenspeed_tests(formats tenspeed_formats)
tenspeed_tests(runtime model_builder)
tenspeed_tests(cpu model_builder)
tenspeed_tests(session model_builder GTest::gmock)
tenspeed_tests(stage tenspeed_stage model_builder)
tenspeed_tests(tune tenspeed_diagnose)
tenspeed_tests(explain tenspeed_diagnose GTest::gmock)
target_sources(explain_tests PRIVATE session/test_provider.cpp)

add_executable(list_operators ${PROJECT_SOURCE_DIR}/scripts/list_operators.cpp)
target_link_libraries(list_operators PRIVATE tenspeed_ops)

# Python tests preload it.
add_library(eight_cpus MODULE eight_cpus.cpp)

add_subdirectory(check)
add_subdirectory(fuzz)
if(TARGET tenspeed_gpu_library)
  add_subdirectory(cuda/emulator)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_subdirectory(arm)
endif()
