file(GLOB sources CONFIGURE_DEPENDS *.cpp tools/*.cpp)
add_executable(tenspeed_cli ${sources})
target_link_libraries(tenspeed_cli PRIVATE tenspeed_tools deps::cli11 deps::json)
target_include_directories(tenspeed_cli PRIVATE .)
tenspeed_register_all(tenspeed_cli register_all_tools HEADER tool.h NAMESPACE tenspeed::cli TYPE Tools FOLDERS tools)
set_target_properties(tenspeed_cli PROPERTIES OUTPUT_NAME tenspeed RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Optimising CLI11 takes long and gains nothing.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)
