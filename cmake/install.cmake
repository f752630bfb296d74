# What gets installed: the command and the C++ package, or for a wheel the command beside the Python module.
if(SKBUILD)
  install(TARGETS tenspeed_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  if(TARGET tenspeed_gpu_library)
    install(TARGETS tenspeed_gpu_library LIBRARY DESTINATION tenspeed COMPONENT wheel)
  endif()
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Three layers implement the public headers, and the linker takes what they need from the others.
add_library(tenspeed_library SHARED $<TARGET_OBJECTS:tenspeed_core> $<TARGET_OBJECTS:tenspeed_session>)
if(NOT TENSPEED_REDUCE_TO)
  target_sources(tenspeed_library PRIVATE $<TARGET_OBJECTS:tenspeed_stage>)
endif()
add_library(tenspeed::tenspeed ALIAS tenspeed_library)
target_link_libraries(tenspeed_library PRIVATE tenspeed_session)
target_compile_features(tenspeed_library INTERFACE cxx_std_20)
target_include_directories(tenspeed_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(tenspeed_library PROPERTIES OUTPUT_NAME tenspeed EXPORT_NAME tenspeed VERSION ${PROJECT_VERSION}
                                                  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(LINUX)
  target_link_options(tenspeed_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenspeed)
write_basic_package_version_file(tenspeedConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS tenspeed_cli)
if(TARGET tenspeed_gpu_library)
  install(TARGETS tenspeed_gpu_library LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(TARGETS tenspeed_library EXPORT tenspeed)
# In a folder of its own, where it can replace no real ONNX Runtime.
install(TARGETS tenspeed_onnxruntime EXPORT tenspeed LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenspeed
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tenspeed TYPE INCLUDE)
install(EXPORT tenspeed NAMESPACE tenspeed:: FILE tenspeedConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/tenspeedConfigVersion.cmake DESTINATION ${package_folder})

# The file finds the others from its own place, so the prefix can be moved.
function(tenspeed_pkg_config name description library_folder library)
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  file(CONFIGURE OUTPUT ${name}.pc @ONLY CONTENT [[
libdir=${pcfiledir}/@library_folder@
includedir=${pcfiledir}/@to_headers@

Name: @name@
Description: @description@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -l@library@
]])
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

tenspeed_pkg_config(tenspeed "${PROJECT_DESCRIPTION}, for C++20" .. tenspeed)
tenspeed_pkg_config(tenspeed-onnxruntime "${PROJECT_DESCRIPTION}, with ONNX Runtime's C interface" ../tenspeed onnxruntime)
