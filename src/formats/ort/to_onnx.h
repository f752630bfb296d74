#pragma once

#include <string>
#include <string_view>

namespace tenspeed::ort {

bool is_ort_file(std::string_view bytes);

/// The location by which the result of `to_onnx` refers to the file's own bytes.
constexpr const char* kOwnBytes = "the .ort file";

/// Verifies the file, and gives the same model as protobuf. Large tensors are not copied: they become external data.
std::string to_onnx(std::string_view bytes);

}  // namespace tenspeed::ort
