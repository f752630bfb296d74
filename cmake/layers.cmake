# Makes src/NAME the static library tenspeed_NAME, from every source file in it but those that match EXCLUDE.
# Its include path holds links to itself and to the layers that it USES, so including any other fails to compile.
function(tenspeed_layer name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "USES;PRIVATE" ${ARGN})
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  add_library(tenspeed_${name} STATIC ${sources})

  set(include_root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${folder} ${include_root}/${name} SYMBOLIC)
  target_include_directories(tenspeed_${name} PUBLIC ${include_root})

  list(TRANSFORM ARG_USES PREPEND tenspeed_)
  target_link_libraries(tenspeed_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()

# Adds to the target `void FUNCTION(TYPE&)`, which calls `register_NAME(TYPE&)` for each NAME.cpp of the folders.
function(tenspeed_register_all target function)
  cmake_parse_arguments(ARG "" "HEADER;NAMESPACE;TYPE" "FOLDERS" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    string(APPEND declarations "void register_${name}(${ARG_TYPE}& all);\n")
    string(APPEND calls "  register_${name}(all);\n")
  endforeach()
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  file(CONFIGURE OUTPUT ${generated} CONTENT [=[
#include "@ARG_HEADER@"
namespace @ARG_NAMESPACE@ {
@declarations@
void @function@([[maybe_unused]] @ARG_TYPE@& all) {
@calls@}
}  // namespace @ARG_NAMESPACE@
]=] @ONLY)
  target_sources(${target} PRIVATE ${generated})
endfunction()

# Generates build_id, a hash of those layers' libraries and of the target's sources, so that a cache entry serves only
# the code that wrote it.
function(tenspeed_build_id target)
  list(TRANSFORM ARGN PREPEND tenspeed_ OUTPUT_VARIABLE layers)
  list(TRANSFORM layers REPLACE "^.+$" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE libraries)
  get_target_property(sources ${target} SOURCES)
  set(script ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp)
  add_custom_command(OUTPUT ${generated} DEPENDS ${layers} ${sources} ${script} VERBATIM
                     COMMAND ${CMAKE_COMMAND} "-DINPUTS=${libraries};${sources}" -DOUTPUT=${generated} -P ${script})
  add_library(tenspeed_build_id STATIC ${generated})
  target_link_libraries(${target} PRIVATE tenspeed_build_id)
endfunction()
