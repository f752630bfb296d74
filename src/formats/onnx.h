#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "graph/model.h"

namespace tenspeed {

/// Reads the structure; operators are not looked up. Large constants point into the mapped file, which they keep open.
/// Every node gets a name. The inputs of the main graph have the types that their declarations guarantee, those of a
/// subgraph only their declared element type, and other edges none. Errors start with the path.
Model read_onnx(const std::string& path);

/// Large constants point into `bytes`. External data is looked for in `data_folder`, and refused if that is empty.
Model read_onnx(std::span<const std::byte> bytes, const std::string& data_folder = {});

/// The largest message that protobuf's own parser reads.
constexpr size_t kProtobufLimit = (size_t{1} << 31) - 1;

/// Writes standard ONNX, by rename. Each fused node becomes a call of a local function made from its body. Where the
/// file would have more than `most_bytes`, the weights go to a second one, whose path has ".data" added.
void write_onnx(const Model& model, const std::string& path, size_t most_bytes = kProtobufLimit);

}  // namespace tenspeed
