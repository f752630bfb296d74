#include "formats/onnx/foreign_file.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed::onnx {
namespace {

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr Signature kSignatures[] = {
    {0, "PK\x03\x04", "a zip archive or a PyTorch checkpoint; unpack it, or export it with torch.onnx.export"},
    {0, "\x80\x02", "a pickle or a PyTorch checkpoint; export it with torch.onnx.export"},
    {0, "\x80\x04", "a pickle; convert the model in it to ONNX"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "\x89HDF", "an HDF5 file; convert the model in it to ONNX"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "GGUF", "a GGUF file"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {8, "{\"", "a safetensors file, which holds weights and no graph"},
};

std::string_view from(std::string_view bytes, size_t offset) { return bytes.substr(std::min(offset, bytes.size())); }

std::string_view describe(std::string_view bytes) {
  if (bytes.empty()) return "an empty file";
  if (is_lfs_pointer(bytes)) return kLfsPointer;
  const std::string_view text = from(bytes, bytes.find_first_not_of(" \t\r\n"));
  if (text.starts_with('<')) return "an HTML page; download the raw file, not the page that shows it";
  if (text.starts_with('{')) return "JSON text";
  for (const Signature& signature : kSignatures) {
    if (from(bytes, signature.offset).starts_with(signature.bytes)) return signature.description;
  }
  return {};
}

}  // namespace

void refuse_foreign_file(std::string_view bytes) {
  const std::string_view description = describe(bytes);
  if (!description.empty()) fail(ErrorCode::InvalidProtobuf, "expected an ONNX model, got {}", description);
}

}  // namespace tenspeed::onnx
