find_package(GTest REQUIRED)

# One program for each folder, linked to that layer alone.
foreach(layer core graph ops formats passes runtime cpu session)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_tests ${sources})
    target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${layer}_tests PRIVATE tenspeed_${layer} GTest::gtest_main)
    # Test code gains nothing from optimisation but build time.
    target_compile_options(${layer}_tests PRIVATE -O0)
    add_test(NAME ${layer} COMMAND ${layer}_tests --gtest_brief=1)
  endif()
endforeach()
