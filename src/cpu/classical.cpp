// Trees, linear models and their kin, a block of rows at a time: in the cache, and on several threads.

#include "cpu/classical.h"

#include <array>
#include <exception>
#include <mutex>

#include "cpu/lowering.h"
#include "cpu/work.h"
#include "ops/evaluate.h"
#include "ops/inference.h"
#include "ops/support/prepared.h"

namespace tenspeed::cpu {
namespace {

constexpr size_t kMostResults = 2;

class PlainModel final : public RowModel {
 public:
  explicit PlainModel(const Operation& operation)
      : operation_(with_prepared_slot(operation)), schema_(schema_of(operation_)) {}

  void predict(const Value& samples, std::span<Value> results) const override {
    compute_into(schema_, operation_, std::array{&samples}, results);
  }

 private:
  Operation operation_;
  const Schema& schema_;
};

/// Roughly, in multiply-adds, and without the reading of the row.
double cost_of_row(const Operation& op) {
  constexpr double kCostOfTree = 500;
  const auto trees = std::ssize(op.get_ints("tree_roots")) + std::ranges::count(op.get_ints("nodes_nodeids"), 0);
  return static_cast<double>(trees) * kCostOfTree + static_cast<double>(op.get_floats("coefficients").size()) +
         static_cast<double>(op.get_floats("support_vectors").size()) * kCostOfElement;
}

Tensor rows_of(const Tensor& whole, int64_t first, int64_t count) {
  Shape shape = whole.shape();
  const size_t row_bytes = whole.byte_size() / shape[0];
  shape[0] = count;
  return Tensor::borrow(whole.dtype(), shape, static_cast<const std::byte*>(whole.raw()) + first * row_bytes);
}

class RowBlocks final : public Kernel {
 public:
  RowBlocks(const Operation& operation, std::unique_ptr<RowModel> model, int threads)
      : model_(std::move(model)), cost_of_row_(cost_of_row(operation)), threads_(threads) {
    // The shape rule is all that needs the attributes here, and it reads nothing of the trees.
    operation_ = {operation.domain, operation.type, operation.opset};
    for (const auto& [name, value] : operation.attributes) {
      if (!name.starts_with("nodes_")) operation_.attributes.emplace_back(name, value);
    }
  }

  std::string_view name() const override { return "row_blocks"; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    return {[this, threads, x = inputs[0], ys = std::vector(outputs.begin(), outputs.end())](const Frame& frame) {
      std::array<Value, kMostResults> results;
      for (size_t i = 0; i < ys.size(); ++i) results[i] = Tensor::borrow(ys[i].dtype, ys[i].shape, frame.outputs[i]);
      predict(Tensor::borrow(x.dtype, x.shape, frame.inputs[0]), std::span(results).first(ys.size()), threads);
    }};
  }

  /// For labels that are strings.
  void evaluate(std::span<const Value* const> inputs, std::span<Value> outputs, Stream* /*stream*/) const override {
    const TypeInfo samples{inputs[0]->tensor().dtype(), to_dims(inputs[0]->tensor().shape())};
    std::array<TypeInfo, kMostResults> types;
    const Inference::Input input{.type = &samples};
    Inference(operation_, {&input, 1}, std::span(types).first(outputs.size())).apply(schema_of(operation_));
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = Tensor(types[i].dtype, to_shape(types[i].dims.value()).value());
    if (outputs[0].tensor().size() > 0) predict(*inputs[0], outputs, threads_);
  }

 private:
  void predict(const Value& samples, std::span<Value> results, int threads) const {
    constexpr int64_t kMostRows = 1024;
    const Tensor& x = samples.tensor();
    if (x.rank() != 2 || x.shape()[0] == 1) return model_->predict(samples, results);
    const int64_t rows = x.shape()[0];
    threads =
        threads_for(static_cast<double>(rows) * cost_of_row_ + static_cast<double>(x.size()) * kCostOfElement, threads);
    const int64_t blocks = std::min(rows, round_up(ceil_div(rows, kMostRows), threads));
    const int64_t block_rows = ceil_div(rows, blocks);
    std::mutex mutex;
    std::exception_ptr failure;
    parallel_for(threads, ceil_div(rows, block_rows), [&](int64_t block, int /*thread*/) {
      try {
        const int64_t first = block * block_rows;
        const int64_t count = std::min(block_rows, rows - first);
        std::array<Value, kMostResults> parts;
        for (size_t i = 0; i < results.size(); ++i) parts[i] = rows_of(results[i].tensor(), first, count);
        model_->predict(rows_of(x, first, count), std::span(parts).first(results.size()));
      } catch (...) {
        const std::scoped_lock lock(mutex);
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  Operation operation_;
  std::unique_ptr<RowModel> model_;
  double cost_of_row_;
  int threads_;
};

}  // namespace

KernelPtr lower_classical(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  const bool is_linear = op.type.starts_with("Linear");
  const bool works_by_rows = is_linear || op.type.starts_with("TreeEnsemble") || op.type.starts_with("SVM") ||
                             op.type == "Scaler" || op.type == "Normalizer";
  if (op.domain != kMlDomain || !works_by_rows) return nullptr;
  std::unique_ptr<RowModel> model;
  if (is_linear && node.input(0)->type.dtype == DType::Float32) model = make_linear_model(op, lowering.kernels);
  if (!model) model = std::make_unique<PlainModel>(op);
  return std::make_shared<RowBlocks>(op, std::move(model), lowering.threads);
}

}  // namespace tenspeed::cpu
