# What gets installed: the command and the C++ package, or for a wheel the command beside the Python module.
if(SKBUILD)
  install(TARGETS tenspeed_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Two layers implement the public headers, and the linker takes what they need from the others.
add_library(tenspeed_library SHARED $<TARGET_OBJECTS:tenspeed_core> $<TARGET_OBJECTS:tenspeed_session>)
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
install(TARGETS tenspeed_library EXPORT tenspeed)
install(DIRECTORY include/tenspeed TYPE INCLUDE)
install(EXPORT tenspeed NAMESPACE tenspeed:: FILE tenspeedConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/tenspeedConfigVersion.cmake DESTINATION ${package_folder})
