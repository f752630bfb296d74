#pragma once

// What keeps a small, hostile file from taking the stack or the memory. Each is far above what exporters write.

#include <cstddef>
#include <cstdint>

namespace tenspeed::onnx {

/// Protobuf's own parser stops at 100 nested messages, which is 33 graphs or 49 types.
constexpr int kMostNestedGraphs = 64;
constexpr int kMostNestedTypes = 64;
constexpr int kMostNestedCalls = 128;
/// Of one node. Each has an input for every capture of any of them.
constexpr size_t kMostSubgraphs = 16;
/// The memory that inlining may add to a model: about a million nodes.
constexpr size_t kMostInlinedBytes = size_t{1} << 30;
/// The size of all the sparse tensors of a model, once dense.
constexpr int64_t kMostDensifiedBytes = int64_t{4} << 30;
constexpr size_t kMostAxes = 1024;

}  // namespace tenspeed::onnx
