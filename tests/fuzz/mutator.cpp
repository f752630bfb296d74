#include "mutator.h"

#include <algorithm>
#include <bit>

#include "edit_tensor.h"
#include "ops/schema.h"
#include "run_model.h"

namespace tenspeed::fuzz {
namespace {

using namespace onnx;

constexpr int64_t kNewestOpset = 29;

Field& graph_of(Field& model) { return model.at(model_field::kGraph, Kind::Graph); }

Field port(uint32_t number, const std::string& name) {
  return {.number = number, .kind = Kind::Port, .fields = {Field::of(value_info_field::kName, name)}};
}

Field* find_input(Field& graph, const std::string& name) {
  for (Field* input : graph.all(graph_field::kInput)) {
    if (input->text(value_info_field::kName) == name) return input;
  }
  return nullptr;
}

std::string any_value(Field& graph, Dice& dice) {
  std::vector<std::string> names;
  for (Field* tensor : graph.all(graph_field::kInitializer)) names.push_back(tensor->text(tensor_field::kName));
  for (Field* node : graph.all(graph_field::kNode)) {
    for (const Field* output : node->all(node_field::kOutput)) names.push_back(output->bytes);
  }
  return names.empty() ? "" : dice.pick(names);
}

/// Makes the declarations fit the feeds again.
void declare_feeds(Field& model) {
  const Settings::Declared declared = Settings(model.value(model_field::kVersion)).declared;
  Field& graph = graph_of(model);
  for (Field* tensor : graph.all(graph_field::kInitializer)) {
    Field* input = find_input(graph, tensor->text(tensor_field::kName));
    if (input == nullptr) continue;
    Field shape;
    for (const int64_t size : shape_of(*tensor)) {
      const Field dim{.fields = {Field::of(dim_field::kSize, declared == Settings::Declared::Sizes ? size : -1)}};
      shape.fields.push_back(Field::of(shape_field::kDim, serialize(dim)));
    }
    Field type;
    type.value(tensor_type_field::kElementType) = tensor->value(tensor_field::kElementType);
    if (declared != Settings::Declared::Dtype) type.text(tensor_type_field::kShape) = serialize(shape);
    input->text(value_info_field::kType) = serialize({.fields = {Field::of(type_field::kTensor, serialize(type))}});
  }
}

void switch_feed_and_constant(Field& graph, Dice& dice) {
  const std::vector<Field*> tensors = graph.all(graph_field::kInitializer);
  if (tensors.empty()) return;
  const std::string name = dice.pick(tensors)->text(tensor_field::kName);
  if (const Field* input = find_input(graph, name)) return graph.erase(input);
  graph.fields.push_back(port(graph_field::kInput, name));
}

/// Changes a size wherever it occurs, so that the shapes still fit each other.
void replace_size(Field& model, const std::vector<Field*>& tensors, int64_t size, Dice& dice) {
  Shape some_shape = shape_of(*dice.pick(tensors));
  if (some_shape.empty()) return;
  const int64_t old = dice.pick(some_shape);
  const bool in_values_too = dice.one_in(2);
  for (Field* tensor : tensors) {
    Shape shape = shape_of(*tensor);
    std::ranges::replace(shape, old, size);
    reshape(*tensor, shape);
    if (in_values_too) replace_integers(*tensor, old, size);
  }
  for (Field* attribute : model.all(Kind::Attribute)) {
    for (Field& field : attribute->fields) {
      const bool is_value = field.number == attribute_field::kInt || field.number == attribute_field::kInts;
      if (in_values_too && is_value && field.integer == old) field.integer = size;
    }
  }
}

/// The same for one axis of all tensors of one rank, where equal sizes on other axes must stay.
void replace_axis(const std::vector<Field*>& tensors, int64_t size, Dice& dice) {
  const Shape some_shape = shape_of(*dice.pick(tensors));
  if (some_shape.empty()) return;
  const size_t axis = dice.below(some_shape.size());
  for (Field* tensor : tensors) {
    Shape shape = shape_of(*tensor);
    if (axis >= shape.size() || shape[axis] != some_shape[axis]) continue;
    shape[axis] = size;
    reshape(*tensor, shape);
  }
}

void change_tensors(Field& model, Dice& dice) {
  const std::vector<Field*> tensors = model.all(Kind::Tensor);
  if (tensors.empty()) return;
  const auto resize = [&](int64_t size) {
    dice.one_in(2) ? replace_size(model, tensors, size, dice) : replace_axis(tensors, size, dice);
  };
  const int64_t choice = dice.below(12);
  Field& chosen = *dice.pick(tensors);
  if (choice < 4) return change_elements(chosen, dice);
  if (choice < 6) return change_shape(chosen, dice);
  if (choice < 9) return resize(dice.size());
  if (choice == 9) {
    // An empty tensor may have huge sizes on its other axes.
    resize(0);
    return resize(dice.huge());
  }
  const DType old = dtype_of(chosen);
  const DType dtype = any_dtype(dice);
  for (Field* tensor : tensors) {
    if (tensor == &chosen || (choice == 11 && dtype_of(*tensor) == old)) retype(*tensor, dtype);
  }
}

}  // namespace

void Mutator::learn(Field& model) {
  constexpr size_t kMostExamples = 64;
  for (Field* node : model.all(Kind::Node)) {
    const std::string domain = node->text(node_field::kDomain);
    const std::string type = node->text(node_field::kType);
    if (known_.insert(domain + type).second) operators_by_domain_[domain].push_back(type);
    for (Field* attribute : node->all(node_field::kAttribute)) {
      std::vector<Field>& examples = attributes_by_name_[attribute->text(attribute_field::kName)];
      if (examples.size() < kMostExamples && known_.insert(serialize(*attribute)).second)
        examples.push_back(*attribute);
    }
  }
}

void Mutator::add_attribute(Field& node, Dice& dice) const {
  Operation operation{node.text(node_field::kDomain), node.text(node_field::kType)};
  operation.opset = dice.one_in(3) ? 1 + dice.below(kNewestOpset) : kNewestOpset;
  const Schema* schema = find_schema(operation);
  if (schema == nullptr || schema->attributes.empty()) return;
  const std::string_view names = schema->attributes;
  const size_t start = names.rfind(' ', dice.below(names.size())) + 1;
  const std::string name(names.substr(start, names.find(' ', start) - start));
  std::erase_if(node.fields, [&](Field& field) {
    return field.kind == Kind::Attribute && field.text(attribute_field::kName) == name;
  });

  // A name that no model has shown may be of any type.
  auto examples = attributes_by_name_.find(name);
  if (examples == attributes_by_name_.end() || dice.one_in(16)) {
    if (attributes_by_name_.empty()) return;
    examples = std::next(attributes_by_name_.begin(), dice.below(attributes_by_name_.size()));
  }
  if (examples->second.empty()) return;
  Field attribute = dice.pick(examples->second);
  attribute.text(attribute_field::kName) = name;
  if (dice.one_in(2)) change_attribute(attribute, dice);
  node.fields.push_back(std::move(attribute));
}

void Mutator::change_attribute(Field& attribute, Dice& dice) const {
  using namespace attribute_field;
  const auto examples = attributes_by_name_.find(attribute.text(kName));
  std::vector<Field*> values;
  for (Field& field : attribute.fields) {
    if (field.number != kName && field.number != kKind && field.kind <= Kind::Bytes) values.push_back(&field);
  }
  if (values.empty()) return;
  Field& value = *dice.pick(values);
  if (value.number >= kFloats && value.number <= kStrings && dice.one_in(4)) {
    return dice.one_in(2) ? attribute.erase(&value) : attribute.fields.push_back(Field(value));
  }
  if (value.kind == Kind::Integer) {
    value.integer = dice.integer(value.integer);
  } else if (value.kind == Kind::Float) {
    value.integer = std::bit_cast<uint32_t>(dice.real());
  } else if (examples != attributes_by_name_.end() && !examples->second.empty() && !dice.one_in(3)) {
    Field example = dice.pick(examples->second);
    if (const auto texts = example.all(value.number); !texts.empty()) value.bytes = dice.pick(texts)->bytes;
  } else if (!value.bytes.empty()) {
    // Rearranges the text, which makes new equations and patterns.
    const std::string letters(dice.below(3), dice.pick(value.bytes));
    const size_t length = dice.below(3);
    value.bytes.replace(dice.below(value.bytes.size()), length, letters);
  }
  if (!dice.one_in(4)) return;
  for (Field* other : values) other->integer = value.integer;
}

void Mutator::change_node(Field& node, Field& model, Dice& dice) const {
  Field& graph = graph_of(model);
  const std::vector<Field*> inputs = node.all(node_field::kInput);
  const std::string fresh = "new" + std::to_string(dice.below(1000));
  // The graph grows last, since that moves the node.
  switch (dice.below(inputs.empty() ? 5 : 9)) {
    case 0:
      node.fields.push_back(Field::of(node_field::kInput, fresh));
      graph.fields.push_back(any_tensor(graph_field::kInitializer, dice));
      graph.fields.back().text(tensor_field::kName) = fresh;
      return;
    case 1:
      return node.fields.push_back(Field::of(node_field::kInput, dice.one_in(3) ? "" : any_value(graph, dice)));
    case 2:
      node.fields.push_back(Field::of(node_field::kOutput, fresh));
      return graph.fields.push_back(port(graph_field::kOutput, fresh));
    case 3:
      if (const auto others = operators_by_domain_.find(node.text(node_field::kDomain));
          others != operators_by_domain_.end()) {
        node.text(node_field::kType) = dice.pick(others->second);
      }
      if (dice.one_in(2)) node.erase(node_field::kAttribute);
      return;
    case 4:
      if (const auto outputs = node.all(node_field::kOutput); !outputs.empty()) {
        const std::string name = std::exchange(dice.pick(outputs)->bytes, "");
        std::erase_if(graph.fields, [&](Field& field) {
          return field.number == graph_field::kOutput && field.text(value_info_field::kName) == name;
        });
      }
      return;
    case 5:
      return dice.pick(inputs)->bytes.clear();
    case 6:
      return node.erase(inputs.back());
    default:
      dice.pick(inputs)->bytes = any_value(graph, dice);
  }
}

void Mutator::mutate(Field& model, Dice& dice) const {
  graph_of(model);
  do {
    const std::vector<Field*> nodes = model.all(Kind::Node);
    if (nodes.empty()) break;
    Field& node = *dice.pick(nodes);
    const std::vector<Field*> attributes = node.all(node_field::kAttribute);
    const int64_t choice = dice.below(24);
    if (choice < 10) {
      change_tensors(model, dice);
    } else if (choice < 14 && !attributes.empty()) {
      change_attribute(*dice.pick(attributes), dice);
    } else if (choice == 14 && !attributes.empty()) {
      node.erase(dice.pick(attributes));
    } else if (choice < 18) {
      add_attribute(node, dice);
    } else if (choice < 21) {
      change_node(node, model, dice);
    } else if (choice < 23) {
      switch_feed_and_constant(graph_of(model), dice);
    } else if (const std::vector<Field*> opsets = model.all(Kind::Opset); !opsets.empty()) {
      const int64_t version = 1 + dice.below(kNewestOpset);
      dice.pick(opsets)->value(opset_field::kVersion) = version;
    }
  } while (dice.one_in(2));
  if (dice.one_in(3)) model.value(model_field::kVersion) = dice.below(Settings::kCount);
  declare_feeds(model);
}

void graft(Field& first, Field second, Dice& dice) {
  const std::vector<Field*> tensors = graph_of(second).all(graph_field::kInitializer);
  if (tensors.empty()) return;
  const std::string joint = (dice.one_in(3) ? dice.pick(tensors) : tensors[0])->text(tensor_field::kName);
  const std::string value = any_value(graph_of(first), dice);
  const std::string prefix(1, static_cast<char>('A' + dice.below(26)));
  Field& graph = graph_of(second);
  if (const Field* input = find_input(graph, joint)) graph.erase(input);
  std::erase_if(graph.fields,
                [&](Field& field) { return field.kind == Kind::Tensor && field.text(tensor_field::kName) == joint; });
  const auto rename = [&](Kind kind, uint32_t number) {
    for (Field* message : graph.all(kind)) {
      for (Field* name : message->all(number)) {
        if (!name->bytes.empty()) name->bytes = name->bytes == joint ? value : prefix + name->bytes;
      }
    }
  };
  rename(Kind::Tensor, tensor_field::kName);
  rename(Kind::Port, value_info_field::kName);
  rename(Kind::Node, node_field::kInput);
  rename(Kind::Node, node_field::kOutput);
  for (const Field& field : graph.fields) {
    if (field.kind > Kind::Bytes) graph_of(first).fields.push_back(field);
  }
  // A domain that is imported twice has the higher version.
  for (const Field* opset : second.all(model_field::kOpset)) first.fields.push_back(*opset);
  declare_feeds(first);
}

}  // namespace tenspeed::fuzz
