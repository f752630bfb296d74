#include "message.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace tenspeed::fuzz {
namespace {

using namespace onnx;

struct Nesting {
  Kind outer;
  uint32_t number;
  Kind inner;
};

constexpr Nesting kNestings[] = {
    {Kind::Model, model_field::kGraph, Kind::Graph},           {Kind::Model, model_field::kOpset, Kind::Opset},
    {Kind::Model, model_field::kFunction, Kind::Function},     {Kind::Function, function_field::kNode, Kind::Node},
    {Kind::Function, function_field::kOpset, Kind::Opset},     {Kind::Graph, graph_field::kNode, Kind::Node},
    {Kind::Graph, graph_field::kInitializer, Kind::Tensor},    {Kind::Graph, graph_field::kInput, Kind::Port},
    {Kind::Graph, graph_field::kOutput, Kind::Port},           {Kind::Node, node_field::kAttribute, Kind::Attribute},
    {Kind::Attribute, attribute_field::kTensor, Kind::Tensor}, {Kind::Attribute, attribute_field::kGraph, Kind::Graph},
};

Kind kind_within(Kind outer, uint32_t number) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.outer == outer && nesting.number == number) return nesting.inner;
  }
  return Kind::Bytes;
}

void parse_into(Field& message, protozero::pbf_reader reader) {
  while (reader.next()) {
    Field field{reader.tag()};
    if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      field.integer = reader.get_int64();
    } else if (reader.wire_type() == protozero::pbf_wire_type::fixed32) {
      field.kind = Kind::Float;
      field.integer = reader.get_fixed32();
    } else if (reader.wire_type() == protozero::pbf_wire_type::fixed64) {
      reader.skip();  // ONNX packs its doubles
      continue;
    } else if (field.kind = kind_within(message.kind, field.number); field.kind == Kind::Bytes) {
      field.bytes = reader.get_string();
    } else {
      parse_into(field, reader.get_message());
    }
    message.fields.push_back(std::move(field));
  }
}

void collect(Field& message, Kind wanted, std::vector<Field*>& found) {
  if (message.kind == wanted) found.push_back(&message);
  for (Field& field : message.fields) collect(field, wanted, found);
}

}  // namespace

Field& Field::at(uint32_t child, Kind child_kind) {
  for (Field& field : fields) {
    if (field.number == child) return field;
  }
  return fields.emplace_back(Field{child, child_kind});
}

std::vector<Field*> Field::all(uint32_t child) {
  std::vector<Field*> found;
  for (Field& field : fields) {
    if (field.number == child) found.push_back(&field);
  }
  return found;
}

std::vector<Field*> Field::all(Kind wanted) {
  std::vector<Field*> found;
  collect(*this, wanted, found);
  return found;
}

void Field::erase(uint32_t child) {
  std::erase_if(fields, [&](const Field& field) { return field.number == child; });
}

Field parse_model(std::string_view bytes) {
  Field model{.kind = Kind::Model};
  parse_into(model, {bytes.data(), bytes.size()});
  return model;
}

std::string serialize(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    if (field.kind == Kind::Integer) {
      writer.add_int64(field.number, field.integer);
    } else if (field.kind == Kind::Float) {
      writer.add_fixed32(field.number, static_cast<uint32_t>(field.integer));
    } else {
      writer.add_string(field.number, field.kind == Kind::Bytes ? field.bytes : serialize(field));
    }
  }
  return bytes;
}

}  // namespace tenspeed::fuzz
