#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/rotation.h"

namespace tenspeed {
namespace {

// As in ONNX Runtime, "scale" and "is_packed_batching" change nothing: the tables and the positions say it all.
void rotary_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  const Dims& x = node.dims(0);
  require(x.size() == 3 || x.size() == 4, "the input must have rank 3 or 4, got {}", x);
  expect_rank(node, 2, "cos_cache", 2);
  const Dim rotated = node.dims(2)[1] * 2;
  const int64_t heads = node.op.get_int("num_heads", 0);
  Dim depth = x.back();
  if (x.size() == 3) depth = heads != 0 ? divide_evenly(x[2], heads, "for num_heads, the last axis") : rotated;
  check_rotation_tables(node, 2, 3, depth);
  const int64_t given = node.op.get_int("rotary_embedding_dim", 0);
  require(!differ(rotated, given != 0 ? given : depth), "cos_cache must have half of {} columns, got {}",
          given != 0 ? given : depth, node.dims(2));
  expect_dtype(node, 1, "position_ids", {DType::Int64});
  if (node.rank(1) < 2) expect_one_element(node, 1, "a first position");
  expect_broadcasts_to(node, 1, "position_ids", {x[0], x[x.size() - 2]});
  node.set_dims(0, x);
}

void rotary(Call& call) {
  const Shape& x = call.input(0).shape();
  const Tensor& given = call.input(1);
  const Tensor positions = given.size() == 1 ? consecutive_positions(int_at(given), x[x.size() - 2]) : given;
  int64_t heads = call.op.get_int("num_heads", 0);
  if (heads == 0) heads = x.back() / (2 * call.input(2).shape()[1]);
  copy_all(rotate(call.input(0), call.input(2), call.input(3), positions, heads, call.op.get_bool("interleaved")),
           call.output());
}

}  // namespace

void register_rotary_embedding(OpRegistry& ops) {
  ops.add("RotaryEmbedding", {.domain = kContribDomain,
                              .inputs = {4},
                              .attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
                              .shapes = rotary_shapes,
                              .compute = rotary,
                              .widen = true});
}

}  // namespace tenspeed
