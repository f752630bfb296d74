tenspeed_layer(stage USES session PRIVATE deps::toml)
# The file is read once, and optimising toml++ takes long.
set_source_files_properties(settings_file.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
