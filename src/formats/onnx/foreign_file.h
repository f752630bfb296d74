#pragma once

#include <string_view>

namespace tenspeed::onnx {

constexpr std::string_view kLfsPointer = "a Git LFS pointer; fetch the real file with `git lfs pull`";

inline bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

/// For bytes that did not parse as a model: throws, naming what they are, if they are something that people often
/// mistake for one.
void refuse_foreign_file(std::string_view bytes);

}  // namespace tenspeed::onnx
