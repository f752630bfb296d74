add_library(fuzz_support OBJECT edit_tensor.cpp message.cpp mutator.cpp run_model.cpp watchdog.cpp)
target_link_libraries(fuzz_support PUBLIC tenspeed_session deps::protozero)
# The time should go to the engine, and the mutator's own branches are no reason to keep an input.
target_compile_options(fuzz_support PRIVATE -O1 -fno-sanitize=all)

add_executable(damage_models damage_models.cpp)
target_link_libraries(damage_models PRIVATE fuzz_support)

if(TENSPEED_FUZZ)
  add_executable(fuzz_models fuzz_models.cpp)
  target_link_libraries(fuzz_models PRIVATE fuzz_support -fsanitize=fuzzer)

  set(cli ${PROJECT_SOURCE_DIR}/cli)
  add_executable(fuzz_readers fuzz_readers.cpp ${cli}/json_input.cpp)
  target_include_directories(fuzz_readers PRIVATE ${cli})
  target_link_libraries(fuzz_readers PRIVATE fuzz_support deps::json -fsanitize=fuzzer)
  # The only folder in which a model's external data is looked for.
  file(CONFIGURE OUTPUT external/w.bin CONTENT "forty-eight bytes for the tensors of any model.\n")
  target_compile_definitions(fuzz_readers PRIVATE DATA_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/external")
endif()
