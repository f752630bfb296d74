#pragma once

#include <cstdint>

namespace tenspeed {

/// A thread's setting for whether denormal numbers count as zero.
class FloatMode {
 public:
  static bool flushes_denormals() { return (read() & kFlushBits) != 0; }

  /// Sets it until the end of the scope.
  explicit FloatMode(bool flush_denormals) : changed_(flush_denormals != flushes_denormals()) {
    if (changed_) write(flush_denormals ? before_ | kFlushBits : before_ & ~kFlushBits);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() {
    if (changed_) write(before_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushBits = 0x8040;  // of MXCSR: flush results, and read operands as zero
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t bits) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(bits)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushBits = uint64_t{1} << 24;  // of FPCR
  static uint64_t read() {
    uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void write(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
  static constexpr uint64_t kFlushBits = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t /*bits*/) {}
#endif

  uint64_t before_ = read();
  bool changed_;
};

}  // namespace tenspeed
