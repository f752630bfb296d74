#pragma once

#include <cstdint>

namespace tenspeed::grouped_attention {

/// Those of GroupQueryAttention.
enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kScoreBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths
};

}  // namespace tenspeed::grouped_attention
