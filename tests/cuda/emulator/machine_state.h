#pragma once

// What the emulator lends to a kernel that was compiled for the CPU.

namespace emulator {

enum class Factors { Halves, BFloats, Tf32 };

struct Machine {
  int thread;
  unsigned block;
  char* shared;
  void (*sync_block)();
  float (*from_lane_xor)(float x, int bits);
  void (*load_matrices)(unsigned* words, const void* row, bool transposes);
  void (*multiply)(Factors factors, float* sums, const unsigned* x, unsigned y0, unsigned y1);
  void (*start_copy)(void* target, const void* source, bool exists);
  void (*close_copy_group)();
  void (*wait_for_copies)(int pending);
};

}  // namespace emulator
