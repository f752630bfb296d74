# The command, with the faults of planted_faults.cpp.
add_executable(faulty_tenspeed planted_faults.cpp $<TARGET_OBJECTS:tenspeed_cli>)
target_link_libraries(faulty_tenspeed PRIVATE tenspeed_tools)
