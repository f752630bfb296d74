// A block's threads as fibers. Each warp runs alone from barrier to barrier, and copies arrive only when waited for.
// The layouts of the matrix instructions are those in NVIDIA's PTX manual.

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

#include "emulator.h"

extern "C" void emulator_switch_stack(void** from, void* to);
asm(R"(.text
.local emulator_switch_stack
emulator_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace emulator {
namespace {

constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;
// Not a multiple of a page, so that the stacks do not share their sets of the cache.
constexpr size_t kStackBytes = (size_t{32} << 10) + 320;
constexpr size_t kMostSharedBytes = size_t{227} << 10;
constexpr size_t kGuardBytes = 1024;

enum class State : uint8_t { Ready, AtBarrier, Shuffles, LoadsMatrices, Multiplies, Done };

struct Copy {
  void* target;
  const void* source;
  int group;
};

struct Fiber {
  void* stack = nullptr;
  State state = State::Ready;
  // The operands of a warp's instruction.
  int variant = 0;
  float value = 0;
  float* sums = nullptr;
  unsigned* words = nullptr;
  const void* row = nullptr;
  std::array<unsigned, 6> factors{};
  std::vector<Copy> copies;
  int groups = 0;
};

std::array<Fiber, kMostThreads> fibers;
alignas(16) char stacks[kMostThreads * kStackBytes];
alignas(16) char shared[kMostSharedBytes + kGuardBytes];
size_t shared_size = 0;
void* scheduler = nullptr;
void (*entry)(const void*) = nullptr;
const void* entry_arguments = nullptr;

Fiber& self() { return fibers[machine().thread]; }

void pause(State state) {
  self().state = state;
  emulator_switch_stack(&self().stack, scheduler);
}

void start() {
  entry(entry_arguments);
  pause(State::Done);
}

void expect_shared_vector(const void* pointer) {
  const auto offset = static_cast<size_t>(static_cast<const char*>(pointer) - shared);
  expect(offset % 16 == 0 && offset + 16 <= shared_size, "16 bytes of shared memory must be aligned and in range");
}

void load_matrices_of(Fiber* lanes) {
  for (int lane = 0; lane < kWarp; ++lane) {
    expect_shared_vector(lanes[lane].row);
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto at = [&](int row, int column) -> unsigned {
        return static_cast<const uint16_t*>(lanes[matrix * 8 + row].row)[column];
      };
      const int group = lane / 4;
      const int pair = lane % 4 * 2;
      lanes[lane].words[matrix] = lanes[0].variant != 0 ? at(pair, group) | at(pair + 1, group) << 16
                                                        : at(group, pair) | at(group, pair + 1) << 16;
    }
  }
}

void multiply_of(Fiber* lanes) {
  const auto kind = static_cast<Factors>(lanes[0].variant);
  const int per_word = kind == Factors::Tf32 ? 1 : 2;
  const auto element = [&](unsigned word, int which) {
    if (kind == Factors::Tf32) return std::bit_cast<float>(word & ~0x1FFFU);
    const auto bits = static_cast<uint16_t>(word >> 16 * which);
    return kind == Factors::Halves ? _cvtsh_ss(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
  };
  float a[16][16];
  float b[16][8];
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < per_word; ++i) {
      const auto depth = [&](int half) { return (half * 4 + lane % 4) * per_word + i; };
      for (int word = 0; word < 4; ++word)
        a[lane / 4 + word % 2 * 8][depth(word / 2)] = element(lanes[lane].factors[word], i);
      for (int word = 0; word < 2; ++word) b[depth(word)][lane / 4] = element(lanes[lane].factors[4 + word], i);
    }
  }
  float c[16][8] = {};
  for (int k = 0; k < 8 * per_word; ++k) {
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) lanes[lane].sums[i] += c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  }
}

void shuffle(Fiber* lanes) {
  std::array<float, kWarp> values{};
  for (int lane = 0; lane < kWarp; ++lane) values[lane] = lanes[lane ^ lanes[lane].variant].value;
  for (int lane = 0; lane < kWarp; ++lane) lanes[lane].value = values[lane];
}

/// Returns whether any of its threads waits at a barrier.
bool run_warp(int first, bool backwards) {
  Fiber* lanes = &fibers[first];
  for (;;) {
    for (int i = 0; i < kWarp; ++i) {
      machine().thread = first + (backwards ? kWarp - 1 - i : i);
      if (self().state != State::Done) emulator_switch_stack(&scheduler, self().stack);
    }
    const auto in = [&](State state) {
      return std::count_if(lanes, lanes + kWarp, [=](const Fiber& lane) { return lane.state == state; });
    };
    if (in(State::AtBarrier) + in(State::Done) == kWarp) return in(State::AtBarrier) > 0;
    expect(in(lanes[0].state) == kWarp, "all lanes must take part in a warp's instruction");
    (lanes[0].state == State::Shuffles     ? shuffle
     : lanes[0].state == State::Multiplies ? multiply_of
                                           : load_matrices_of)(lanes);
  }
}

void run_block(int threads) {
  std::memset(shared, 0xFF, shared_size + kGuardBytes);
  for (int i = 0; i < threads; ++i) {
    // As if `start` had been called, after the six registers that a switch restores.
    void** top = reinterpret_cast<void**>(stacks + (i + 1) * kStackBytes) - 2;
    *top = reinterpret_cast<void*>(start);
    fibers[i].stack = top - 6;
    fibers[i].state = State::Ready;
    fibers[i].copies.clear();
    fibers[i].groups = 0;
  }
  const bool backwards = machine().block % 2 == 1;
  for (bool waits = true; waits;) {
    waits = false;
    for (int first = 0; first < threads; first += kWarp)
      waits |= run_warp(backwards ? threads - kWarp - first : first, backwards);
  }
  expect(
      std::all_of(shared + shared_size, shared + shared_size + kGuardBytes, [](char byte) { return byte == '\xFF'; }),
      "a block must stay inside its shared memory");
}

Machine the_machine{.shared = shared,
                    .sync_block = [] { pause(State::AtBarrier); },
                    .from_lane_xor =
                        [](float x, int bits) {
                          self().value = x;
                          self().variant = bits;
                          pause(State::Shuffles);
                          return self().value;
                        },
                    .load_matrices =
                        [](unsigned* words, const void* row, bool transposes) {
                          self().words = words;
                          self().row = row;
                          self().variant = transposes ? 1 : 0;
                          pause(State::LoadsMatrices);
                        },
                    .multiply =
                        [](Factors factors, float* sums, const unsigned* x, unsigned y0, unsigned y1) {
                          self().variant = static_cast<int>(factors);
                          self().sums = sums;
                          self().factors = {x[0], x[1], x[2], x[3], y0, y1};
                          pause(State::Multiplies);
                        },
                    .start_copy =
                        [](void* target, const void* source, bool exists) {
                          expect_shared_vector(target);
                          expect(reinterpret_cast<uintptr_t>(source) % 16 == 0, "a copy's source must be aligned");
                          expect(!exists || is_on_device(source, 16), "a copy's source must be on the device");
                          std::memset(target, 0xFF, 16);
                          self().copies.push_back({target, exists ? source : nullptr, self().groups});
                        },
                    .close_copy_group = [] { ++self().groups; },
                    .wait_for_copies =
                        [](int pending) {
                          std::erase_if(self().copies, [&](const Copy& copy) {
                            if (copy.group >= self().groups - pending) return false;
                            copy.source != nullptr ? std::memcpy(copy.target, copy.source, 16)
                                                   : std::memset(copy.target, 0, 16);
                            return true;
                          });
                        }};

}  // namespace

Machine& machine() { return the_machine; }

void run_grid(void (*kernel)(const void*), const void* arguments, unsigned blocks, int threads, size_t shared_bytes) {
  expect(threads % kWarp == 0 && threads <= kMostThreads && shared_bytes <= kMostSharedBytes, "a block is too large");
  entry = kernel;
  entry_arguments = arguments;
  shared_size = shared_bytes;
  for (unsigned block = blocks; block-- > 0;) {
    machine().block = block;
    run_block(threads);
  }
}

}  // namespace emulator
