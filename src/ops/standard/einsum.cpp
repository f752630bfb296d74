// Einsum contracts its operands from left to right, each step as one batched matrix product.

#include <algorithm>
#include <vector>

#include "ops/registry.h"
#include "ops/support/matrix_product.h"

namespace tenspeed {
namespace {

/// For each axis, its letter counted from 'A'. The axes of an ellipsis follow the letters, counted from its right.
using Labels = Shape;
constexpr int64_t kLetters = 'z' - 'A' + 1;
constexpr int64_t kEllipsis = -1;

bool has_label(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }

Labels parse_term(std::string_view term) {
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    const char c = term[i];
    if (term.substr(i).starts_with("...") && !has_label(labels, kEllipsis)) {
      labels.push_back(kEllipsis);
      i += 2;
    } else if (c != ' ') {
      require((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'),
              "a term must be letters and at most one ellipsis, got '{}'", term);
      labels.push_back(c - 'A');
    }
  }
  return labels;
}

Labels expand_ellipsis(const Labels& term, int64_t axes) {
  Labels labels;
  for (const int64_t label : term) {
    if (label != kEllipsis) labels.push_back(label);
    for (int64_t i = axes; label == kEllipsis && i-- > 0;) labels.push_back(kLetters + i);
  }
  return labels;
}

/// Reads an equation: each input's term in turn, then the output's.
class Equation {
 public:
  explicit Equation(const Operation& op)
      : text_(op.get_string("equation")), arrow_(text_.find("->")), inputs_(text_.substr(0, arrow_)) {}

  Labels next_input(int64_t rank) {
    require(next_ <= inputs_.size(), "the equation '{}' has fewer terms than there are inputs", text_);
    const std::string_view term = inputs_.substr(next_, inputs_.find(',', next_) - next_);
    next_ += term.size() + 1;
    const Labels parsed = parse_term(term);
    const int64_t spare = rank + 1 - std::ssize(parsed);
    Labels labels = expand_ellipsis(parsed, spare);
    require(std::ssize(labels) == rank, "the term '{}' does not fit an input of rank {}", term, rank);
    if (has_label(parsed, kEllipsis)) ellipsis_rank_ = std::max(ellipsis_rank_, spare);
    for (const int64_t label : labels) {
      if (label < kLetters) ++uses_[label];
    }
    return labels;
  }

  Labels output() const {
    require(next_ > inputs_.size(), "the equation '{}' has more terms than there are inputs", text_);
    Labels term{kEllipsis};
    for (int64_t label = 0; label < kLetters; ++label) {
      if (uses_[label] == 1) term.push_back(label);
    }
    if (arrow_ != std::string_view::npos) term = parse_term(text_.substr(arrow_ + 2));
    for (const int64_t label : term) {
      require(label == kEllipsis || (uses_[label] > 0 && std::ranges::count(term, label) == 1),
              "each output letter of '{}' must be distinct and belong to an input", text_);
    }
    return expand_ellipsis(term, ellipsis_rank_);
  }

 private:
  std::string_view text_;
  size_t arrow_;
  std::string_view inputs_;
  size_t next_ = 0;
  int64_t ellipsis_rank_ = 0;
  int64_t uses_[kLetters] = {};
};

void einsum_shapes(Inference& node) {
  require(is_floating(node.dtype(0)) || is_integer(node.dtype(0)), "the inputs must be numbers, got {}", node.dtype(0));
  require_same_dtype(node);
  Equation equation(node.op);
  SmallVector<Dim, kLetters + 8> sizes(kLetters, 1);
  for (size_t i = 0; i < node.input_count(); ++i) {
    const Labels labels = equation.next_input(node.rank(i));
    const Dims& dims = node.dims(i);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const int64_t label = labels[axis];
      if (label >= std::ssize(sizes)) sizes.resize(label + 1, 1);
      const Dim& first = dims[std::ranges::find(labels, label) - labels.begin()];
      require(!differ(first, dims[axis]), "the axes of a diagonal must be equal, got {}", dims);
      sizes[label] = broadcast(sizes[label], dims[axis]);
    }
  }
  Dims output;
  for (const int64_t label : equation.output()) output.push_back(sizes[label]);
  node.set_dims(0, output);
}

/// Axes of size 1 have no label, which is all that broadcasting takes.
struct Factor {
  Tensor tensor;
  Labels labels;
};

/// The distinct labels of `labels` that pass the test.
template <class Test>
Labels labels_where(const Labels& labels, const Test& test) {
  Labels chosen;
  for (const int64_t label : labels) {
    if (!has_label(chosen, label) && test(label)) chosen.push_back(label);
  }
  return chosen;
}

Labels concatenate(Labels a, const Labels& b) {
  a.append(b.begin(), b.end());
  return a;
}

Shape sizes_of(const Factor& factor, const Labels& labels) {
  Shape shape;
  for (const int64_t label : labels) {
    shape.push_back(factor.tensor.shape()[std::ranges::find(factor.labels, label) - factor.labels.begin()]);
  }
  return shape;
}

/// Takes diagonals, puts the axes in the order of `kept`, and sums over the others.
Tensor arrange(const Factor& factor, const Labels& kept) {
  const Labels summed = labels_where(factor.labels, [&](int64_t label) { return !has_label(kept, label); });
  const Labels order = concatenate(kept, summed);
  if (summed.empty() && order == factor.labels) return factor.tensor;
  const Strides own = dense_strides(factor.tensor.shape());
  Strides strides(order.size(), 0);
  for (size_t axis = 0; axis < own.size(); ++axis)
    strides[std::ranges::find(order, factor.labels[axis]) - order.begin()] += own[axis];
  Tensor ordered(factor.tensor.dtype(), sizes_of(factor, order));
  copy_view(ordered.shape(), factor.tensor, {strides}, ordered, {dense_strides(ordered.shape())});
  if (summed.empty()) return ordered;
  Tensor sums(ordered.dtype(), sizes_of(factor, kept));
  const int64_t count = ordered.size() / sums.size();
  Tensor ones(ordered.dtype(), {count});
  copy_view({count}, convert(Tensor::scalar(1.0F), ones.dtype()), {{0}}, ones, {{1}});
  matmul_into(ordered.reshaped({sums.size(), count}), ones, sums);
  return sums;
}

/// The product of two factors, summed over every label that is not `needed` later.
Factor contract(const Factor& a, const Factor& b, const Labels& needed) {
  const auto in_b = [&](int64_t label) { return has_label(b.labels, label); };
  const Labels batch = labels_where(a.labels, [&](int64_t l) { return in_b(l) && has_label(needed, l); });
  const Labels depth = labels_where(a.labels, [&](int64_t l) { return in_b(l) && !has_label(needed, l); });
  const Labels rows = labels_where(a.labels, [&](int64_t l) { return !in_b(l) && has_label(needed, l); });
  const Labels columns =
      labels_where(b.labels, [&](int64_t l) { return !has_label(a.labels, l) && has_label(needed, l); });
  const auto as_matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
    const auto count = [&](const Labels& labels) { return element_count(sizes_of(factor, labels)); };
    return arrange(factor, concatenate(concatenate(batch, down), across))
        .reshaped({count(batch), count(down), count(across)});
  };
  const Labels leading = concatenate(batch, rows);
  Tensor result(a.tensor.dtype(), concatenate(sizes_of(a, leading), sizes_of(b, columns)));
  matmul_into(as_matrices(a, rows, depth), as_matrices(b, depth, columns), result);
  return {result, concatenate(leading, columns)};
}

Factor without_unit_axes(const Tensor& tensor, const Labels& labels) {
  Factor factor;
  Shape shape;
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    if (tensor.shape()[axis] == 1) continue;
    shape.push_back(tensor.shape()[axis]);
    factor.labels.push_back(labels[axis]);
  }
  factor.tensor = tensor.reshaped(shape);
  return factor;
}

void einsum(Call& call) {
  Tensor& y = call.output();
  const DType dtype = is_integer(y.dtype()) ? DType::Int64 : y.dtype();
  Equation equation(call.op);
  std::vector<Factor> factors;
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (call.input(i).size() == 0) return convert_into(Tensor::zeros(dtype, y.shape()), y);
    factors.push_back(without_unit_axes(convert(call.input(i), dtype), equation.next_input(call.input(i).rank())));
  }
  // The labels that the output, or a factor after this one, has.
  std::vector<Labels> needed(factors.size(), without_unit_axes(y, equation.output()).labels);
  for (size_t i = factors.size() - 1; i > 0; --i) {
    needed[i - 1] = labels_where(concatenate(needed[i], factors[i].labels), [](int64_t) { return true; });
  }
  for (size_t i = 1; i < factors.size(); ++i) factors[0] = contract(factors[0], factors[i], needed[i]);
  convert_into(arrange(factors[0], needed.back()), y);
}

}  // namespace

void register_einsum(OpRegistry& ops) {
  ops.add("Einsum", {.since = 12,
                     .inputs = {1, Arity::kAny},
                     .attributes = "equation",
                     .shapes = einsum_shapes,
                     .compute = einsum,
                     .widen = true});
}

}  // namespace tenspeed
