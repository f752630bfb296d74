#include "core/check.h"
#include "formats/model_source.h"
#include "formats/onnx.h"
#include "formats/onnx/foreign_file.h"
#include "formats/onnx/read_graph.h"
#include "formats/ort/to_onnx.h"

namespace tenspeed {
namespace {

onnx::ModelProto parse_or_explain(std::string_view bytes) try {
  return onnx::parse_model(bytes);
} catch (const Error&) {
  onnx::refuse_foreign_file(bytes);
  throw;
}

Model read_at_origin(const ModelSource& source) try { return read_onnx(source); } catch (...) {
  rethrow_at(source.origin);
}

}  // namespace

ModelSource ModelSource::of_file(const std::string& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  return {path, file, file->bytes(), onnx::ExternalData::beside(path)};
}

ModelSource ModelSource::of_bytes(std::span<const std::byte> bytes, const std::string& data_folder) {
  const std::string_view view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return {"model bytes", nullptr, view, onnx::ExternalData::in_folder(data_folder)};
}

Model read_onnx(const ModelSource& source) {
  onnx::ExternalData external_data = source.external_data;
  std::string converted;
  if (ort::is_ort_file(source.bytes)) {
    converted = ort::to_onnx(source.bytes);
    external_data.substitute(ort::kOwnBytes, {source.file, source.bytes});
  }
  const onnx::ModelProto proto = parse_or_explain(converted.empty() ? source.bytes : converted);
  Model model{source.origin, proto.metadata};
  onnx::TensorReader tensors(source.file, std::move(external_data));
  onnx::read_graph(proto, tensors, source.overrides, model);
  return model;
}

Model read_onnx(const std::string& path) { return read_at_origin(ModelSource::of_file(path)); }

Model read_onnx(std::span<const std::byte> bytes, const std::string& data_folder) {
  return read_at_origin(ModelSource::of_bytes(bytes, data_folder));
}

}  // namespace tenspeed
