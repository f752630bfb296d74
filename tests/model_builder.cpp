#include "model_builder.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <limits>

#include "core/convert.h"
#include "core/format.h"
#include "core/mapped_file.h"
#include "formats/onnx.h"

namespace tenspeed::testing {

ModelBuilder::ModelBuilder(uint32_t seed, int64_t opset) : generator_(seed), opset_(opset) {
  model_.metadata.ir_version = 10;
  model_.metadata.opsets[""] = opset;
}

int64_t ModelBuilder::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(generator_() % static_cast<uint64_t>(high - low + 1));
}

Tensor ModelBuilder::random(const Shape& shape, float scale) {
  std::normal_distribution<float> normal(0, scale);
  Tensor tensor(DType::Float32, shape);
  for (float& element : tensor.span<float>()) element = normal(generator_);
  return tensor;
}

Tensor ModelBuilder::integers(DType dtype, const Shape& shape, int64_t low, int64_t high) {
  Tensor tensor(DType::Int64, shape);
  for (int64_t& element : tensor.span<int64_t>()) element = between(low, high);
  return convert(tensor, dtype);
}

Edge* ModelBuilder::input(const Tensor& value, bool fixed) {
  DeclaredType type{DeclaredType::Kind::Tensor, value.dtype(), std::vector<DeclaredDim>(value.rank())};
  for (int64_t axis = 0; fixed && axis < value.rank(); ++axis) (*type.shape)[axis].size = value.shape()[axis];
  model_.inputs.push_back({format("x{}", values_.size()), type});
  model_.defaults.emplace_back();
  values_.push_back(value);
  return model_.graph->add_input(model_.inputs.back().name, type_of(type));
}

Edge* ModelBuilder::constant(const Tensor& value) { return model_.graph->add_constant("w", value); }

Edge* ModelBuilder::op(const std::string& type, const std::vector<Edge*>& inputs, const Attributes& attributes) {
  return op(type, inputs, attributes, 1)[0];
}

std::vector<Edge*> ModelBuilder::op(const std::string& type, const std::vector<Edge*>& inputs,
                                    const Attributes& attributes, size_t output_count) {
  const std::string name = format("{}{}", type, node_count_++);
  std::vector<Edge*> outputs(output_count);
  for (Edge*& output : outputs) output = model_.graph->add_edge(name);
  Operation operation{"", type, opset_, attributes};
  if (const size_t dot = type.rfind('.'); dot != std::string::npos) {
    operation = {type.substr(0, dot), type.substr(dot + 1), 1, attributes};
    model_.metadata.opsets[operation.domain] = 1;
  }
  model_.graph->add_node(name, operation, inputs, outputs);
  return outputs;
}

void ModelBuilder::output(Edge* edge, DType dtype) {
  model_.outputs.push_back({format("y{}", model_.outputs.size()), {DeclaredType::Kind::Tensor, dtype}});
  model_.graph->add_output(edge);
}

Session ModelBuilder::open(const SessionOptions& options) const {
  const std::string path = format("{}tenspeed-{}.onnx", ::testing::TempDir(), getpid());
  write_onnx(model_, path);
  const MappedFile file(path);
  std::remove(path.c_str());
  return Session(std::as_bytes(std::span(file.bytes())), options);
}

std::vector<Feed> ModelBuilder::feed() const {
  std::vector<Feed> feeds;
  feeds.reserve(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) feeds.push_back({model_.inputs[i].name, values_[i]});
  return feeds;
}

std::string ModelBuilder::text() const { return format("{}fed {}", *model_.graph, join(values_, ", ")); }

SessionOptions plain_options() {
  return {.level = OptimizationLevel::DisableAll, .threads = 1, .config = {{"tenspeed.plain_kernels", "1"}}};
}

double distance(const Value& actual, const Value& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.dtype() != expected.dtype() || actual.tensor().shape() != expected.tensor().shape()) return kInfinity;
  const Tensor wide_actual = convert(actual.tensor(), DType::Float64);
  const Tensor wide_expected = convert(expected.tensor(), DType::Float64);
  const auto* got = wide_actual.data<double>();
  const auto* wanted = wide_expected.data<double>();
  double worst = 0;
  double largest = 1;
  for (int64_t i = 0; i < wide_actual.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (!std::isfinite(got[i]) || !std::isfinite(wanted[i])) return kInfinity;
    worst = std::max(worst, std::abs(got[i] - wanted[i]));
    largest = std::max(largest, std::abs(wanted[i]));
  }
  return worst / largest;
}

bool same_bits(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.tensor().shape() == b.tensor().shape() &&
         std::memcmp(a.tensor().raw(), b.tensor().raw(), a.tensor().byte_size()) == 0;
}

}  // namespace tenspeed::testing
