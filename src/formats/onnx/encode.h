#pragma once

// The leaves of a model, each as the bytes of its protobuf message.

#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>

#include "graph/constant.h"
#include "graph/operation.h"

namespace tenspeed::onnx {

/// These append one field to a message.
inline void put(std::string& message, uint32_t number, std::string_view bytes) {
  protozero::pbf_writer(message).add_bytes(number, bytes.data(), bytes.size());
}
inline void put(std::string& message, uint32_t number, int64_t integer) {
  protozero::pbf_writer(message).add_int64(number, integer);
}
/// Appends what comes before a field's bytes, for a caller that streams them.
void put_header(std::string& message, uint32_t number, uint64_t size);

std::string encode_entry(std::string_view key, std::string_view value);
std::string encode_opset(std::string_view domain, int64_t version);
std::string encode_port(std::string_view name, const DeclaredType& type);

/// A TensorProto without its elements.
std::string encode_tensor_head(std::string_view name, const Constant& constant);
std::string encode_tensor(std::string_view name, const Constant& constant);
/// Appends the fields that say where a tensor's elements lie.
void put_external(std::string& tensor, std::string_view location, uint64_t offset, uint64_t length);
/// The elements as raw_data has them, for any type but String. The result may be a view of `buffer`.
std::string_view raw_elements(const Constant& constant, std::string& buffer);

std::string encode_attribute(std::string_view name, const Attribute& value);
std::string encode_graph_attribute(std::string_view name, std::string_view graph);

}  // namespace tenspeed::onnx
