#include <algorithm>
#include <array>
#include <cmath>

#include "core/convert.h"
#include "cuda/lowering/recipe.h"
#include "cuda/products/product.h"
#include "ops/fused.h"
#include "ops/schema.h"
#include "ops/support/grouped_attention_inputs.h"

namespace tenspeed::cuda {
namespace {

using Role = AttentionArguments::Operand;
/// All have the same batch axes. The keys have a row for each key, like the values.
using Matrices = std::array<Array, Role::kOperands>;

constexpr int kAttentionThreads = 128;
constexpr int kTileSide = 64;
constexpr int kMostTiledDepth = 128;
/// A query and its totals must fit in shared memory.
constexpr int64_t kMostDepth = 4096;

Launch attend(CudaDevice& device, const Matrices& operands, AttentionArguments arguments) {
  const Array& q = operands[Role::kQuery];
  const Array& v = operands[Role::kValue];
  const size_t last = q.rank() - 1;
  arguments.queries = to_int(q.shape[last - 1]);
  arguments.depth = to_int(q.shape[last]);
  arguments.keys = to_int(v.shape[last - 1]);
  arguments.width = to_int(v.shape[last]);
  set_walk(arguments.heads, {q.shape.begin(), q.shape.end() - 2}, operands, 1);
  arguments.heads.vectors = 0;
  for (int k = 0; k < Role::kOperands; ++k) {
    if (!operands[k].present()) continue;
    arguments.rows[k] = operands[k].strides[last - 1];
    arguments.columns[k] = operands[k].strides[last];
    if (operands[k].has_vectors(last)) arguments.heads.vectors |= 1U << k;
  }
  constexpr unsigned kMatrices = 1U << Role::kOutput | 1U << Role::kQuery | 1U << Role::kKey | 1U << Role::kValue;
  const bool is_tiled = q.dtype != DType::Float32 && may_use_tensor_cores(device, q.dtype) &&
                        (arguments.heads.vectors & kMatrices) == kMatrices && arguments.depth == arguments.width &&
                        arguments.depth % 8 == 0 && arguments.depth <= kMostTiledDepth;
  const Array& mask = operands[Role::kMask];
  const std::string types = format("{}, {}", type_name(q.dtype), type_name(mask.present() ? mask.dtype : q.dtype));
  const int64_t padded = round_up(arguments.depth, 16);
  const Function& function = device.function(kernel_source(
      "attention.cuh", "AttentionArguments", kAttentionThreads,
      is_tiled ? format("TiledAttention<{}, {}>::run(a);", types, padded) : format("attend_to_one<{}>(a);", types)));
  arguments.query_blocks = divisor(ceil_div(arguments.queries, is_tiled ? kTileSide : 1));
  const size_t shared_bytes = is_tiled ? size_t{3} * kTileSide * (2 * padded + kVectorBytes)
                                       : sizeof(float) * (2 * kAttentionThreads + arguments.depth + arguments.width);
  return launch_of(function,
                   {int64_t{arguments.heads.chunks} * arguments.query_blocks.value, kAttentionThreads, shared_bytes},
                   arguments, operands);
}

Shape with_sides(const Shape& shape, int64_t rows, int64_t columns) {
  Shape result = shape;
  result[result.size() - 2] = rows;
  result.back() = columns;
  return result;
}

int64_t rows_of(const Operand& matrices) { return matrices.shape[matrices.rank() - 2]; }

bool fits(Kernel::Inputs inputs, Operand& output) {
  Shape scores;
  for (const Operand& factor : inputs.first(3)) {
    if (factor.rank() < 2 || factor.size() == 0 || !broadcast_into(scores, with_sides(factor.shape, 1, 1)))
      return false;
  }
  const Operand& q = inputs[0];
  const Operand& v = inputs[2];
  if (q.shape.back() != rows_of(inputs[1]) || inputs[1].shape.back() != rows_of(v)) return false;
  scores = with_sides(scores, rows_of(q), rows_of(v));
  for (const Operand& mask : inputs.subspan(3, std::min<size_t>(inputs.size() - 3, 2))) {
    Shape both = scores;
    if (!broadcast_into(both, mask.shape) || both != scores) return false;
  }
  output = {q.dtype, with_sides(scores, rows_of(q), v.shape.back())};
  return std::max(q.shape.back(), v.shape.back()) <= kMostDepth;
}

Recipe fused_attention(const Node& node, CudaDevice& device) {
  need_product_types(node, 3);
  if (node.input(3) != nullptr) need_float(node.input(3));
  need(node.input(4) == nullptr || node.input(4)->type.dtype == DType::Bool, "its condition is not bool");
  const Operation& op = node.operation;
  const AttentionArguments how{.scale = op.get_float("scale", 1),
                               .fill = op.get_float("fill", 0),
                               .invert_keep = op.get_bool("invert_keep"),
                               .nan_to_zero = op.get_bool("nan_to_zero"),
                               .hidden_to_zero = op.get_bool("hidden_to_zero")};
  const auto prepare = [&device, how](const Arrays& arrays) {
    const Array& y = arrays.output();
    const auto whole = [&](const Array& factor) {
      return factor.broadcast_to(with_sides(y.shape, rows_of(factor), factor.shape.back()));
    };
    const Shape scores = with_sides(y.shape, rows_of(y), rows_of(arrays.input(2)));
    return attend(device,
                  {y, whole(arrays.input(0)), whole(arrays.input(1).transposed()), whole(arrays.input(2)),
                   arrays.input(3).broadcast_to(scores), arrays.input(4).broadcast_to(scores)},
                  how);
  };
  const auto layout = [](size_t input, Kernel::Inputs /*inputs*/) {
    return input == 0 ? Layout::InnerDense : Layout::Any;
  };
  // With the axes in the order of the queries, the usual transpose and reshape afterwards are views.
  return {.name = "attention",
          .prepare = prepare,
          .output_layout = Layout::InnerDense,
          .input_layout = layout,
          .accept = fits,
          .read_inputs = 5};
}

using namespace grouped_attention;

class GroupedAttention {
 public:
  GroupedAttention(const Operation& op, const Lowering& lowering, const Arrays& arrays)
      : op_(op),
        lowering_(lowering),
        arrays_(arrays),
        batch_(arrays.output().shape[0]),
        tokens_(arrays.output().shape[1]),
        heads_(op.get_int("num_heads")),
        shared_heads_(op.get_int("kv_num_heads")),
        depth_(arrays.output().shape[2] / heads_),
        past_(arrays.input(kPastKey).present() ? arrays.input(kPastKey).shape[2] : 0) {}

  Launch launch() const {
    need(depth_ <= kMostDepth, "a GPU takes heads of at most {} elements, got {}", kMostDepth, depth_);
    Launch all = in_sequence({carry_over(kPastKey, 1), carry_over(kPastValue, 2), append(), attention()});
    all.workspace_bytes = arrays_.output().size() * size_of(arrays_.output().dtype);
    return all;
  }

 private:
  /// Nothing is to be done if the past and the present are one buffer.
  Launch carry_over(size_t input, size_t output) const {
    const Array& past = arrays_.input(input);
    const Array& present = arrays_.output(output);
    const Shape& box = present.shape;
    Launch copy = Map(lowering_.device, box)
                      .result(present.as_bits())
                      .pointer((past.present() ? past.seen_as(box, past.strides) : present).as_bits())
                      .value(along_axis(arrays_.input(kLastPositions).reshaped({batch_}), box, 0))
                      .position(2)
                      .number(past_)
                      .number(tokens_)
                      .launch("if (i3 < n0 && i3 < x2 + 1 - n1) y = *p1;");
    copy.run = [run = std::move(copy.run), from = past.place, to = present.place](const Frame& frame) {
      if (from.in(frame) != to.in(frame)) run(frame);
    };
    return copy;
  }

  Launch append() const {
    const int64_t total = int_at(*arrays_.input(kTotalLength).known);
    const bool rotates = op_.get_bool("do_rotary");
    AppendArguments arguments{.positions_are_consecutive = tokens_ == total,
                              .table_rows = rotates ? to_int(arrays_.input(kCos).shape[0]) : 0,
                              .pairs = rotates ? to_int(arrays_.input(kCos).shape[1]) : 0,
                              .interleaved = op_.get_bool("rotary_interleaved"),
                              .tokens = to_int(tokens_),
                              .heads = to_int(heads_),
                              .shared_heads = to_int(shared_heads_),
                              .depth = to_int(depth_),
                              .capacity = to_int(arrays_.output(1).shape[2]),
                              .most_length = to_int(std::min(total, past_ + tokens_))};
    std::array<Place, 3> sources;
    for (size_t i = 0; i < 3; ++i) {
      const int64_t first_head = i == kQuery ? 0 : heads_ + (i == kValue ? shared_heads_ : 0);
      const Array source =
          arrays_.input(kKey).present() ? arrays_.input(i) : arrays_.input(kQuery).shifted(first_head * depth_);
      sources[i] = source.place;
      arguments.sample_steps[i] = source.strides[0];
      arguments.token_steps[i] = source.strides[1];
    }
    const Function& function = lowering_.device.function(kernel_source(
        "append.cuh", "AppendArguments", kThreads, format("append<{}>(a);", type_name(arrays_.output().dtype))));
    const auto run = [&function, arguments, sources, site = lowering_.site, blocks = batch_ * tokens_,
                      cos = arrays_.input(kCos).place, sin = arrays_.input(kSin).place,
                      positions = arrays_.input(kPositions).place](const Frame& frame) mutable {
      for (size_t i = 0; i < 3; ++i) {
        arguments.sources[i] = sources[i].in(frame);
        arguments.targets[i] = i == kQuery ? frame.workspace : frame.outputs[i];
      }
      arguments.last_positions = frame.input<int>(kLastPositions);
      arguments.cos = cos.in(frame);
      arguments.sin = sin.in(frame);
      arguments.positions = static_cast<const Offset*>(positions.in(frame));
      arguments.sink = CudaStream::of(frame).sink(site);
      CudaStream::of(frame).launch(function, {blocks}, &arguments);
    };
    return {.run = run, .can_be_replayed = true};
  }

  Launch attention() const {
    const int64_t group = heads_ / shared_heads_;
    const Shape box{batch_, shared_heads_, group, tokens_, depth_};
    const Array& y = arrays_.output();
    const Array queries{{y.dtype, box, dense_strides(box), nullptr, false, kDeviceAlignment}, {Place::Kind::Workspace}};
    const auto cache = [&](size_t output) {
      const Array& present = arrays_.output(output);
      const int64_t capacity = present.shape[2];
      return present.reshaped({batch_, shared_heads_, 1, capacity, depth_})
          .broadcast_to(with_sides(box, capacity, depth_));
    };
    const Array& bias = arrays_.input(kScoreBias);
    const int64_t total = bias.present() ? bias.shape[3] : 1;
    const float scale = op_.get_float("scale", 0);
    return attend(lowering_.device,
                  {y.seen_as(box, {y.strides[0], group * depth_, depth_, y.strides[1], 1}),
                   queries,
                   cache(1),
                   cache(2),
                   bias.broadcast_to({batch_, heads_, tokens_, total}).reshaped(with_sides(box, tokens_, total)),
                   {},
                   along_axis(arrays_.input(kLastPositions).reshaped({batch_}), box, 0)},
                  {.most_length = to_int(int_at(*arrays_.input(kTotalLength).known)),
                   .scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(depth_)),
                   .cap = op_.get_float("softcap", 0),
                   .hidden_to_zero = 1,
                   .causal = op_.get_bool("causal", true),
                   .window = to_int(op_.get_int("local_window_size", -1))});
  }

  const Operation& op_;
  const Lowering& lowering_;
  const Arrays& arrays_;
  int64_t batch_;
  int64_t tokens_;
  int64_t heads_;
  int64_t shared_heads_;
  int64_t depth_;
  int64_t past_;
};

Recipe cached_attention(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  need_float(node.input(kQuery));
  need(node.outputs().size() == 3, "it gives both caches, and no scores");
  need(node.output(1) == nullptr || node.output(1)->type.dtype == node.output()->type.dtype,
       "it has no kernel for a quantised cache");
  need(!op.get_bool("sliding_window_cache") && op.get_int("smooth_softmax", 0) != 1 && node.input(kSinks) == nullptr &&
           node.input(kQueryNorm) == nullptr && node.input(kQueryLengths) == nullptr,
       "it has no kernel for a sliding cache, sinks, norms or query_seqlens");
  return {
      .name = "grouped_attention",
      .prepare = [op, lowering](const Arrays& arrays) { return GroupedAttention(op, lowering, arrays).launch(); },
      .output_layout = Layout::Dense,
      .input_layout = [](size_t input,
                         Kernel::Inputs /*inputs*/) { return input <= kValue ? Layout::InnerDense : Layout::Dense; },
      .first_updated_input = kPastKey};
}

}  // namespace

std::optional<Recipe> lower_attention(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (fused::is(op, fused::kAttention)) return fused_attention(node, lowering.device);
  if (op.domain == kContribDomain && op.type == "GroupQueryAttention") return cached_attention(node, lowering);
  return std::nullopt;
}

}  // namespace tenspeed::cuda
