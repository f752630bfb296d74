#pragma once

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "graph/model.h"
#include "tenspeed/session.h"

namespace tenspeed::testing {

using Attributes = std::vector<std::pair<std::string, Attribute>>;
using Ints = std::vector<int64_t>;

/// Builds a model node by node, together with a feed for it.
class ModelBuilder {
 public:
  explicit ModelBuilder(uint32_t seed = 0, int64_t opset = 21);

  int64_t between(int64_t low, int64_t high);
  bool coin() { return between(0, 1) == 1; }
  int64_t one_of(const Ints& choices) { return choices[between(0, std::ssize(choices) - 1)]; }
  /// Float32 from a normal distribution.
  Tensor random(const Shape& shape, float scale = 1);
  /// Drawn evenly, with both bounds included.
  Tensor integers(DType dtype, const Shape& shape, int64_t low, int64_t high);

  /// An input of the value's type and rank, whose sizes are declared only if `fixed`.
  Edge* input(const Tensor& value, bool fixed = false);
  Edge* input(const Shape& shape) { return input(random(shape)); }
  Edge* constant(const Tensor& value);
  Edge* constant(const Shape& shape, float scale = 1) { return constant(random(shape, scale)); }
  Edge* scalar(float value) { return constant(Tensor::scalar(value)); }
  Edge* ints(const Ints& values) { return constant(Tensor::of<int64_t>({std::ssize(values)}, values)); }
  /// The node is named after its operator and its place: "Relu0", "Add1". A domain goes before the type, with a dot.
  Edge* op(const std::string& type, const std::vector<Edge*>& inputs, const Attributes& attributes = {});
  std::vector<Edge*> op(const std::string& type, const std::vector<Edge*>& inputs, const Attributes& attributes,
                        size_t output_count);
  void output(Edge* edge, DType dtype = DType::Float32);

  Session open(const SessionOptions& options = {}) const;
  std::vector<Feed> feed() const;
  std::string text() const;

 private:
  std::mt19937 generator_;
  int64_t opset_;
  int node_count_ = 0;
  Model model_;
  std::vector<Tensor> values_;
};

/// Options for the oracle: the graph as it is, on plain kernels.
SessionOptions plain_options();

/// The largest difference, as a share of the largest expected value. Infinite if the types, the shapes or the values
/// that are not finite differ.
double distance(const Value& actual, const Value& expected);
bool same_bits(const Value& a, const Value& b);

}  // namespace tenspeed::testing
