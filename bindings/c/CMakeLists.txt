# The Python module holds the table too, for libraries of custom operators.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/exports.cpp$")
add_library(tenspeed_c_api STATIC ${sources})
target_link_libraries(tenspeed_c_api PUBLIC tenspeed_session)
target_include_directories(tenspeed_c_api INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
# These only convert arguments.
target_compile_options(tenspeed_c_api PRIVATE $<$<CONFIG:Release>:-O1>)

add_library(tenspeed_onnxruntime SHARED exports.cpp)
add_library(tenspeed::onnxruntime ALIAS tenspeed_onnxruntime)
target_link_libraries(tenspeed_onnxruntime PRIVATE tenspeed_c_api)
target_include_directories(tenspeed_onnxruntime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(tenspeed_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime EXPORT_NAME onnxruntime SOVERSION 1
                                                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/onnxruntime)

if(LINUX)
  # A program asks for a symbol version that names the release it was linked with, and the loader wants to find it.
  # The symbols themselves have none, which satisfies any.
  set(versions "VERS_1.0 { local: _*; };\n")
  foreach(minor RANGE 32)
    foreach(patch RANGE 9)
      string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")
  # The pool's threads last as long as the process, so dlclose must leave their code in place.
  target_link_options(tenspeed_onnxruntime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map
                                                   LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
endif()
