// The pairwise distances in exports of scikit-learn's neighbours and Gaussian processes.

#include <cmath>

#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

bool takes_root(const Operation& op) { return choice_index(op, "metric", {"sqeuclidean", "euclidean"}) == 1; }

void distance_shapes(Inference& node) {
  takes_root(node.op);
  expect_dtype(node, 0, "A", {DType::Float32, DType::Float64});
  require_same_dtype(node);
  expect_rank(node, 0, "A", 2);
  expect_dims(node, 1, "B", {Dim::unknown(), node.dims(0)[1]});
  node.set_dims(0, {node.dims(0)[0], node.dims(1)[0]});
}

void distances(Call& call) {
  const bool is_rooted = takes_root(call.op);
  const int64_t features = call.input(0).shape()[1];
  const int64_t columns = call.output().shape()[1];
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    for (int64_t at = 0; at < call.output().size(); ++at) {
      const T* a = call.input(0).data<T>() + at / columns * features;
      const T* b = call.input(1).data<T>() + at % columns * features;
      double sum = 0;
      for (int64_t i = 0; i < features; ++i) sum += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
      call.output().data<T>()[at] = static_cast<T>(is_rooted ? std::sqrt(sum) : sum);
    }
  });
}

}  // namespace

void register_distances(OpRegistry& ops) {
  ops.add("CDist", {.domain = kContribDomain,
                    .inputs = {2},
                    .attributes = "metric",
                    .shapes = distance_shapes,
                    .compute = distances});
}

}  // namespace tenspeed
