#include "core/check.h"
#include "formats/onnx.h"
#include "formats/onnx/foreign_file.h"
#include "formats/onnx/read_graph.h"

namespace tenspeed {
namespace {

onnx::ModelProto parse_or_explain(std::string_view bytes) try {
  return onnx::parse_model(bytes);
} catch (const Error&) {
  onnx::refuse_foreign_file(bytes);
  throw;
}

Model read_model(const std::string& origin, std::string_view bytes, onnx::TensorReader tensors) try {
  const onnx::ModelProto proto = parse_or_explain(bytes);
  Model model{origin, proto.metadata};
  onnx::read_graph(proto, tensors, model);
  return model;
} catch (...) {
  rethrow_at(origin);
}

}  // namespace

Model read_onnx(const std::string& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  return read_model(path, file->bytes(), {file, onnx::ExternalData::beside(path)});
}

Model read_onnx(std::span<const std::byte> bytes, const std::string& data_folder) {
  return read_model("model bytes", {reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                    {nullptr, onnx::ExternalData::in_folder(data_folder)});
}

}  // namespace tenspeed
