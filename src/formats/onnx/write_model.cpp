#include "core/check.h"
#include "core/files.h"
#include "core/output_file.h"
#include "formats/onnx.h"
#include "formats/onnx/bit_packing.h"
#include "formats/onnx/encode.h"
#include "formats/onnx/field_numbers.h"
#include "formats/onnx/write_graph.h"

namespace tenspeed::onnx {
namespace {

// External tensors start on a page, so that they can be mapped. Smaller ones stay inside, where shape inference sees
// them.
constexpr uint64_t kPage = 4096;
// So much of a mapped weight is in memory at a time.
constexpr size_t kMostBytesAtOnce = size_t{32} << 20;

// Bytes, and then perhaps a constant's elements.
struct Piece {
  std::string bytes;
  const Constant* elements = nullptr;
};

// What the two files will hold.
struct Layout {
  std::vector<Piece> model;
  std::vector<Piece> data;
};

uint64_t elements_size(const Constant* constant) {
  return constant != nullptr ? stored_size(constant->dtype(), constant->size()) : 0;
}

uint64_t total_size(std::span<const Piece> pieces) {
  uint64_t size = 0;
  for (const Piece& piece : pieces) size += piece.bytes.size() + elements_size(piece.elements);
  return size;
}

std::string encode_before_graph(const ModelMetadata& metadata, const EncodedGraph& graph) {
  std::string message;
  const auto put_text = [&](uint32_t number, std::string_view text) {
    if (!text.empty()) put(message, number, text);
  };
  put(message, model_field::kIrVersion, ir_version(metadata, graph));
  put_text(model_field::kProducerName, metadata.producer_name);
  put_text(model_field::kProducerVersion, metadata.producer_version);
  put_text(model_field::kDomain, metadata.domain);
  if (metadata.version != 0) put(message, model_field::kVersion, metadata.version);
  put_text(model_field::kDoc, metadata.description);
  return message;
}

std::string encode_after_graph(const ModelMetadata& metadata, const EncodedGraph& graph) {
  std::string message;
  for (const auto& [domain, version] : graph.opsets) put(message, model_field::kOpset, encode_opset(domain, version));
  for (const auto& [key, value] : metadata.custom) put(message, model_field::kMetadata, encode_entry(key, value));
  for (const std::string& function : graph.functions) put(message, model_field::kFunction, function);
  return message;
}

Piece internal_tensor(const Initializer& initializer) {
  const Constant& constant = *initializer.constant;
  if (constant.dtype() == DType::String) return {encode_tensor(initializer.name, constant)};
  Piece piece{encode_tensor_head(initializer.name, constant), &constant};
  put_header(piece.bytes, tensor_field::kRaw, elements_size(&constant));
  return piece;
}

Piece external_tensor(const Initializer& initializer, std::string_view location, uint64_t offset) {
  std::string message = encode_tensor_head(initializer.name, *initializer.constant);
  put_external(message, location, offset, elements_size(initializer.constant));
  return {std::move(message)};
}

// With an empty `data_location`, all goes into the model.
Layout lay_out(const ModelMetadata& metadata, const EncodedGraph& graph, std::string_view data_location) {
  Layout layout{.model = {{encode_before_graph(metadata, graph)}, {graph.message}}};
  uint64_t data_size = 0;
  for (const Initializer& initializer : graph.initializers) {
    const Constant* constant = initializer.constant;
    Piece tensor;
    if (data_location.empty() || constant->dtype() == DType::String || elements_size(constant) < kPage) {
      tensor = internal_tensor(initializer);
    } else {
      const uint64_t padding = -data_size % kPage;
      tensor = external_tensor(initializer, data_location, data_size + padding);
      layout.data.push_back({std::string(padding, '\0'), constant});
      data_size += padding + elements_size(constant);
    }
    put_header(layout.model.emplace_back().bytes, graph_field::kInitializer, total_size({&tensor, 1}));
    layout.model.push_back(std::move(tensor));
  }
  put_header(layout.model[0].bytes, model_field::kGraph, total_size(std::span(layout.model).subspan(1)));
  layout.model.push_back({encode_after_graph(metadata, graph)});
  return layout;
}

void write_pieces(std::span<const Piece> pieces, OutputFile& file) {
  for (const Piece& piece : pieces) {
    file.write(piece.bytes);
    if (piece.elements == nullptr) continue;
    std::string buffer;
    const std::string_view elements = raw_elements(*piece.elements, buffer);
    for (size_t first = 0; first < elements.size(); first += kMostBytesAtOnce) {
      file.write(elements.substr(first, kMostBytesAtOnce));
      piece.elements->done_reading();
    }
  }
  file.flush();
}

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Two renames are not one step, and between them an old model would have new data. So the old model first gives way to
// one that knows the new data by a second name. Returns that name, or nothing if there is no need or no way.
std::optional<std::string> commit_interim_model(const ModelMetadata& metadata, const EncodedGraph& graph,
                                                const std::string& path, const OutputFile& data_file) {
  if (!status_of(path) || !status_of(path + ".data")) return std::nullopt;
  std::string interim_data;
  for (int number = 1; status_of(interim_data = format("{}.data.{}", path, number));) ++number;
  OutputFile file(path);
  write_pieces(lay_out(metadata, graph, file_name(interim_data)).model, file);
  if (!data_file.link_as(interim_data)) return std::nullopt;
  file.commit();
  return interim_data;
}

}  // namespace
}  // namespace tenspeed::onnx

namespace tenspeed {

void write_onnx(const Model& model, const std::string& path, size_t most_bytes) {
  OutputFile file(path);
  const onnx::EncodedGraph graph = onnx::encode_graph(model);
  const std::string data_path = path + ".data";
  onnx::Layout layout = onnx::lay_out(model.metadata, graph, {});
  if (total_size(layout.model) > most_bytes) {
    layout = onnx::lay_out(model.metadata, graph, onnx::file_name(data_path));
  }
  if (total_size(layout.model) > kProtobufLimit) {
    fail(ErrorCode::Fail, "{}: a model may have {} bytes besides its weights, got {}", path, kProtobufLimit,
         total_size(layout.model));
  }
  // Both files are whole before either replaces an old one.
  write_pieces(layout.model, file);
  if (layout.data.empty()) return file.commit();
  OutputFile data_file(data_path);
  write_pieces(layout.data, data_file);
  const std::optional<std::string> interim_data = onnx::commit_interim_model(model.metadata, graph, path, data_file);
  data_file.commit();
  file.commit();
  if (interim_data) remove_file(*interim_data);
}

}  // namespace tenspeed
