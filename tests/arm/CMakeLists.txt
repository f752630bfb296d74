add_executable(serve_sessions serve_sessions.cpp)
target_link_libraries(serve_sessions PRIVATE tenspeed::tenspeed)
