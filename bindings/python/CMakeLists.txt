find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The build leaves an importable package here: the native module, and links to the Python sources.
set(package ${PROJECT_BINARY_DIR}/python/tenspeed)

file(GLOB native_sources CONFIGURE_DEPENDS *.cpp tools/*.cpp)
nanobind_add_module(tenspeed_python STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${native_sources})
target_link_libraries(tenspeed_python PRIVATE tenspeed_c_api tenspeed_tools Python::NumPy)
target_include_directories(tenspeed_python PRIVATE .)
tenspeed_register_all(tenspeed_python register_all_tools HEADER nanobind/nanobind.h NAMESPACE tenspeed::python
                      TYPE nanobind::module_ FOLDERS tools)
set_target_properties(tenspeed_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
if(LINUX)
  # The module exports its entry point alone, so that it cannot clash with another copy of fmt or of the engine.
  target_link_options(tenspeed_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tenspeed tenspeed/*.py tenspeed/*.pyi
     tenspeed/py.typed tenspeed/alias/site/onnxruntime.egg-info)
# What is left of a source that has gone would still be found, as a module or as metadata.
file(GLOB earlier ${package}/*)
list(FILTER earlier EXCLUDE REGEX "/_native[^/]+$")
if(earlier)
  file(REMOVE_RECURSE ${earlier})
endif()
foreach(source ${sources})
  get_filename_component(folder ${package}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tenspeed/${source} ${package}/${source} SYMBOLIC)
endforeach()

if(TARGET tenspeed_gpu_library)
  add_dependencies(tenspeed_python tenspeed_gpu_library)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/libtenspeed_cuda.so ${package}/libtenspeed_cuda.so SYMBOLIC)
endif()

if(SKBUILD)
  install(TARGETS tenspeed_python LIBRARY DESTINATION tenspeed COMPONENT wheel)
endif()
