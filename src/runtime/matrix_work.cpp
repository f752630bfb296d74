#include "runtime/matrix_work.h"

#include <algorithm>
#include <unordered_map>

#include "ops/inference.h"
#include "tenspeed/error.h"

namespace tenspeed {
namespace {

/// Shapes as numbers that cannot overflow. What is omitted counts as zero.
class Sizes {
 public:
  explicit Sizes(const std::vector<StepFacts::Array>& arrays) : arrays_(arrays) {}

  int rank(size_t i) const { return i < arrays_.size() ? static_cast<int>(arrays_[i].shape.size()) : 0; }

  /// A negative axis counts from the end.
  double dim(size_t i, int axis) const {
    if (axis < -rank(i) || axis >= rank(i)) return 0;
    return static_cast<double>(arrays_[i].shape[axis < 0 ? axis + rank(i) : axis]);
  }

  double elements(size_t i, int first_axis = 0) const {
    double count = i < arrays_.size() && arrays_[i].dtype != DType::Undefined ? 1 : 0;
    for (int axis = first_axis; axis < rank(i); ++axis) count *= dim(i, axis);
    return count;
  }

 private:
  const std::vector<StepFacts::Array>& arrays_;
};

using CountMultiplications = double (*)(const Operation& op, const Sizes& in, const Sizes& out);

template <size_t kWeights>
double convolution(const Operation& /*op*/, const Sizes& in, const Sizes& out) {
  return out.elements(0) * in.elements(kWeights, 1);
}

double transposed_convolution(const Operation& /*op*/, const Sizes& in, const Sizes& /*out*/) {
  return in.elements(0) * in.elements(1, 1);
}

double matrix_product(const Operation& op, const Sizes& in, const Sizes& out) {
  return out.elements(0) * in.dim(0, op.get_bool("transA") && in.rank(0) > 1 ? -2 : -1);
}

double recurrence(const Operation& /*op*/, const Sizes& in, const Sizes& /*out*/) {
  return in.dim(0, 0) * in.dim(0, 1) * (in.elements(1) + in.elements(2));
}

/// Each query meets each key, and each result is a sum over as many values.
template <size_t kPastKeys>
double attention(const Operation& /*op*/, const Sizes& in, const Sizes& out) {
  const bool has_own_keys = in.rank(1) == 3 || in.rank(1) == 4;
  const double keys = has_own_keys ? in.dim(1, -2) : in.dim(in.rank(1) == 5 ? 1 : 0, 1);
  const double queries = has_own_keys ? in.elements(0) : out.elements(0);
  return std::max(keys + in.dim(kPastKeys, -2), out.dim(1, -2)) * (queries + out.elements(0));
}

double either_attention(const Operation& op, const Sizes& in, const Sizes& out) {
  if (op.domain.empty()) return attention<4>(op, in, out);
  const double projection = in.dim(0, 0) * in.dim(0, 1) * in.elements(1);
  return projection + 2 * (in.dim(0, 1) + in.dim(4, -2)) * out.elements(0);
}

double group_query_attention(const Operation& /*op*/, const Sizes& in, const Sizes& out) {
  return 2 * std::max(in.dim(0, 1), out.dim(1, -2)) * out.elements(0);
}

constexpr std::pair<std::string_view, CountMultiplications> kCounts[] = {
    {"Attention", either_attention},
    {"Conv", convolution<1>},
    {"ConvInteger", convolution<1>},
    {"ConvTranspose", transposed_convolution},
    {"DeformConv", convolution<1>},
    {"DynamicQuantizeLSTM", recurrence},
    {"DynamicQuantizeMatMul", matrix_product},
    {"FusedConv", convolution<1>},
    {"FusedGemm", matrix_product},
    {"FusedMatMul", matrix_product},
    {"GRU", recurrence},
    {"Gemm", matrix_product},
    {"GroupQueryAttention", group_query_attention},
    {"LSTM", recurrence},
    {"MatMul", matrix_product},
    {"MatMulInteger", matrix_product},
    {"MatMulIntegerToFloat", matrix_product},
    {"MatMulNBits", matrix_product},
    {"MultiHeadAttention", attention<6>},
    {"QGemm", matrix_product},
    {"QLinearConv", convolution<3>},
    {"QLinearMatMul", matrix_product},
    {"RNN", recurrence},
};

CountMultiplications count_for(const Operation& operation) {
  for (const auto& [type, count] : kCounts) {
    if (type == operation.type) return count;
  }
  return nullptr;
}

StepFacts::Array array_of(const TypeInfo& type) {
  const std::optional<Shape> shape = type.dims ? to_shape(*type.dims) : std::nullopt;
  return shape ? StepFacts::Array{type.dtype, *shape} : StepFacts::Array();
}

}  // namespace

double matrix_flops(const Operation& operation, const StepFacts& facts) {
  const CountMultiplications count = count_for(operation);
  return count != nullptr ? 2 * count(operation, Sizes(facts.inputs), Sizes(facts.outputs)) : 0;
}

std::shared_ptr<const BodyWork> BodyWork::of(const Node& node) {
  if (!node.body) return nullptr;
  std::vector<Node*> members = node.body->nodes();
  while (!members.empty() && count_for(members.back()->operation) == nullptr) members.pop_back();
  if (members.empty()) return nullptr;

  auto work = std::make_shared<BodyWork>();
  const auto add_value = [&](const Edge* edge) {
    const Constant* constant = edge != nullptr ? edge->constant().get() : nullptr;
    const bool is_small = constant != nullptr && constant->size() <= kMostTrackedElements;
    work->types_.push_back(edge != nullptr ? edge->type : TypeInfo());
    work->small_constants_.push_back(is_small ? constant->tensor() : Tensor());
    return work->types_.size() - 1;
  };
  std::unordered_map<const Edge*, size_t> numbers{{nullptr, add_value(nullptr)}};
  size_t position = 0;
  for (const Edge* input : node.inputs()) {
    const size_t number = add_value(input);
    if (input != nullptr) numbers[node.body->inputs().at(position++)] = number;
  }
  const auto numbers_of = [&](const std::vector<Edge*>& edges) {
    std::vector<size_t> list;
    for (const Edge* edge : edges)
      list.push_back(numbers.contains(edge) ? numbers[edge] : numbers[edge] = add_value(edge));
    return list;
  };
  for (const Node* member : members) {
    work->members_.push_back({member->operation, numbers_of(member->inputs()), numbers_of(member->outputs())});
  }
  return work;
}

double BodyWork::flops(const StepFacts& facts) const {
  std::vector<TypeInfo> types = types_;
  for (size_t i = 0; i < facts.inputs.size(); ++i) {
    types[1 + i].dtype = facts.inputs[i].dtype;
    types[1 + i].dims = to_dims(facts.inputs[i].shape);
  }
  double total = 0;
  for (const Member& member : members_) {
    StepFacts inner;
    std::vector<Inference::Input> inputs;
    for (const size_t number : member.inputs) {
      const Tensor& constant = small_constants_[number];
      inputs.push_back(
          {number != 0 ? &types[number] : nullptr, constant.dtype() != DType::Undefined ? &constant : nullptr});
      inner.inputs.push_back(array_of(types[number]));
    }
    std::vector<TypeInfo> outputs(member.outputs.size());
    try {
      Inference(member.operation, inputs, outputs).apply(schema_of(member.operation));
    } catch (const Error&) {
      break;  // being watched must not make a run fail
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      inner.outputs.push_back(array_of(outputs[i]));
      if (member.outputs[i] != 0) types[member.outputs[i]] = outputs[i];
    }
    total += matrix_flops(member.operation, inner);
  }
  return total;
}

}  // namespace tenspeed
