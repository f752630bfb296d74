#include <utility>

#include "cpu/batch.h"
#include "cpu/gemm.h"
#include "cpu/lowering.h"
#include "cpu/work.h"
#include "ops/fused.h"

namespace tenspeed::cpu {
namespace {

constexpr size_t kQuery = 0;
constexpr size_t kKey = 1;
constexpr size_t kValue = 2;
constexpr size_t kMask = 3;
constexpr size_t kKeep = 4;
constexpr int64_t kNowhere = INT64_MIN;

int64_t rows_of(const Operand& operand) { return operand.shape[operand.rank() - 2]; }

/// Works on a block of queries at a time, so only their scores are ever held.
class Attention final : public Kernel {
 public:
  Attention(const Operation& operation, const Kernels& kernels)
      : kernels_(kernels),
        scale_(operation.get_float("scale", 1)),
        fill_(operation.get_float("fill", 0)),
        invert_keep_(operation.get_bool("invert_keep")),
        nan_to_zero_(operation.get_bool("nan_to_zero")),
        hidden_to_zero_(operation.get_bool("hidden_to_zero")) {}

  std::string_view name() const override { return "attention"; }
  bool reads(size_t input) const override { return input <= kKeep; }
  bool may_decline() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Operand& q = inputs[kQuery];
    const Operand& k = inputs[kKey];
    const Operand& v = inputs[kValue];
    for (const Operand* operand : {&q, &k, &v}) {
      if (!is_float(*operand) || operand->rank() < 2 || operand->size() == 0) return false;
    }
    if (q.shape.back() != rows_of(k) || k.shape.back() != rows_of(v)) return false;
    std::optional<Shape> shape = broadcast_shapes(batch_shape(q.shape), batch_shape(k.shape));
    if (shape) shape = broadcast_shapes(*shape, batch_shape(v.shape));
    if (!shape) return false;
    shape->push_back(rows_of(q));
    shape->push_back(k.shape.back());
    const auto fits_scores = [&](size_t index, DType dtype) {
      const Operand* operand = optional_operand(inputs, index);
      if (operand == nullptr) return true;
      return operand->dtype == dtype && operand->rank() > 0 && operand->shape.back() == shape->back() &&
             broadcast_shapes(*shape, operand->shape) == shape;
    };
    if (!fits_scores(kMask, DType::Float32) || !fits_scores(kKeep, DType::Bool)) return false;
    shape->back() = v.shape.back();
    outputs[0] = {DType::Float32, *shape};
    return true;
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == kKey || input == kValue ? Layout::Any : Layout::InnerDense;
  }
  // With the axes in the order of the queries, the usual transpose and reshape afterwards are views.
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::InnerDense; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Shape batch = batch_shape(outputs[0].shape);
    const auto matrices = [&](size_t index) {
      const Operand* operand = optional_operand(inputs, index);
      return operand != nullptr ? std::optional(MatrixBatch::of(*operand, batch)) : std::nullopt;
    };
    Setup setup{.q = *matrices(kQuery),
                .k = *matrices(kKey),
                .v = *matrices(kValue),
                .out = MatrixBatch::of(outputs[0], batch),
                .mask = matrices(kMask),
                .keep = matrices(kKeep),
                .queries = rows_of(inputs[kQuery]),
                .depth = inputs[kQuery].shape.back(),
                .keys = inputs[kKey].shape.back(),
                .width = inputs[kValue].shape.back()};
    const int64_t heads = element_count(batch);
    const double scores = static_cast<double>(heads * setup.keys) * static_cast<double>(setup.queries + 8);
    threads = threads_for(scores * static_cast<double>(setup.depth + setup.width + 50), threads);
    // The scores of a block should stay in L2, and a few tiles of rows repay reading the keys.
    const int64_t unit = kernels_.tile_rows;
    const int64_t most_rows = std::clamp<int64_t>(16384 / setup.keys / unit, 4, 12) * unit;
    const int64_t blocks = std::max(ceil_div(setup.queries, most_rows), ceil_div(threads, heads));
    setup.block_rows = round_up(ceil_div(setup.queries, blocks), unit);
    setup.score_pitch = round_up(setup.keys, kernels_.lanes);
    Workspace workspace;
    setup.packed_keys = workspace.add<float>(packed_size(kernels_, setup.depth, setup.keys), threads);
    setup.packed_values = workspace.add<float>(packed_size(kernels_, setup.keys, setup.width), threads);
    setup.scores = workspace.add<float>(setup.block_rows * setup.score_pitch, threads);
    // Grouped heads have the same keys and values.
    const auto packed_from = workspace.add<std::pair<int64_t, int64_t>>(1, threads);
    const auto run = [=, this](const Frame& frame) {
      for (int thread = 0; thread < threads; ++thread) *packed_from.in(frame.workspace, thread) = {kNowhere, kNowhere};
      const int64_t per_head = ceil_div(setup.queries, setup.block_rows);
      parallel_for(threads, heads * per_head, [&](int64_t task, int thread) {
        const int64_t head = task / per_head;
        const std::pair from(setup.k.offset(head), setup.v.offset(head));
        if (std::exchange(*packed_from.in(frame.workspace, thread), from) != from)
          pack_head(setup, frame, head, thread);
        attend(setup, frame, head, task % per_head * setup.block_rows, thread);
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  struct Setup {
    MatrixBatch q, k, v, out;
    std::optional<MatrixBatch> mask, keep;
    int64_t queries, depth, keys, width;
    int64_t block_rows = 0;
    int64_t score_pitch = 0;
    Workspace::Part<float> packed_keys = {}, packed_values = {}, scores = {};
  };

  void pack_head(const Setup& s, const Frame& frame, int64_t head, int thread) const {
    kernels_.pack(frame.input(kKey) + s.k.offset(head), s.k.row_pitch, s.k.column_step, s.depth, s.keys,
                  s.packed_keys.in(frame.workspace, thread), s.depth * kernels_.panel_width);
    kernels_.pack(frame.input(kValue) + s.v.offset(head), s.v.row_pitch, s.v.column_step, s.keys, s.width,
                  s.packed_values.in(frame.workspace, thread), s.keys * kernels_.panel_width);
  }

  void attend(const Setup& s, const Frame& frame, int64_t head, int64_t first, int thread) const {
    const int64_t rows = std::min(s.block_rows, s.queries - first);
    float* scores = s.scores.in(frame.workspace, thread);
    multiply(kernels_, {.rows = rows,
                        .columns = s.score_pitch,
                        .depth = s.depth,
                        .a = frame.input(kQuery) + s.q.offset(head) + first * s.q.row_pitch,
                        .a_pitch = s.q.row_pitch,
                        .b = s.packed_keys.in(frame.workspace, thread),
                        .panel_stride = s.depth * kernels_.panel_width,
                        .c = scores,
                        .c_pitch = s.score_pitch});
    SoftmaxRows softmax{scores, s.score_pitch, scores, s.score_pitch, rows, s.keys, scale_};
    softmax.nan_to_zero = nan_to_zero_;
    softmax.hidden_to_zero = hidden_to_zero_;
    if (s.mask) {
      softmax.mask = frame.input(kMask) + s.mask->offset(head) + first * s.mask->row_pitch;
      softmax.mask_pitch = s.mask->row_pitch;
    }
    if (s.keep) {
      softmax.keep = frame.input<uint8_t>(kKeep) + s.keep->offset(head) + first * s.keep->row_pitch;
      softmax.keep_pitch = s.keep->row_pitch;
      softmax.invert_keep = invert_keep_;
      softmax.fill = fill_;
    }
    kernels_.softmax(softmax);
    multiply(kernels_, {.rows = rows,
                        .columns = s.width,
                        .depth = s.keys,
                        .a = scores,
                        .a_pitch = s.score_pitch,
                        .b = s.packed_values.in(frame.workspace, thread),
                        .panel_stride = s.keys * kernels_.panel_width,
                        .c = frame.output() + s.out.offset(head) + first * s.out.row_pitch,
                        .c_pitch = s.out.row_pitch});
  }

  const Kernels& kernels_;
  float scale_;
  float fill_;
  bool invert_keep_;
  bool nan_to_zero_;
  bool hidden_to_zero_;
};

}  // namespace

KernelPtr lower_attention(const Node& node, const Lowering& lowering) {
  if (!fused::is(node.operation, fused::kAttention)) return nullptr;
  return std::make_shared<Attention>(node.operation, lowering.kernels);
}

}  // namespace tenspeed::cpu
