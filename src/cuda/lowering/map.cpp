#include "cuda/lowering/map.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed::cuda {

Launch in_sequence(std::vector<Launch> launches) {
  Launch all{.can_be_replayed = std::ranges::all_of(launches, &Launch::can_be_replayed)};
  for (const Launch& launch : launches) all.workspace_bytes = std::max(all.workspace_bytes, launch.workspace_bytes);
  all.run = [launches = std::move(launches)](const Frame& frame) {
    for (const Launch& launch : launches) launch.run(frame);
  };
  return all;
}

Map& Map::add(Role role, Array array) {
  roles_.push_back(role);
  operands_.push_back(std::move(array));
  return *this;
}

Map& Map::number(int64_t value) {
  if (number_count_ == std::size(arguments_.numbers))
    fail(ErrorCode::NotImplemented, "it has too many axes for a GPU kernel");
  arguments_.numbers[number_count_++] = value;
  return *this;
}

Map& Map::epilogue(const Epilogue& epilogue) {
  arguments_.epilogue = epilogue;
  return *this;
}

Map& Map::one_by_one() {
  is_one_by_one_ = true;
  return *this;
}

Map& Map::led_by(size_t operand) {
  lead_ = operand;
  return *this;
}

std::string Map::source(std::string_view code, int width) const {
  std::string before;
  std::string names;
  std::string after;
  for (size_t j = 0; j < number_count_; ++j) before += format("const Offset n{0} = a.numbers[{0}];\n", j);
  for (size_t k = 0; k < operands_.size(); ++k) {
    const std::string_view type = roles_[k] == Role::Taps  ? "Tap"
                                  : operands_[k].present() ? type_name(operands_[k].dtype)
                                                           : "float";
    switch (roles_[k]) {
      case Role::Result:
        before += format("Wide<{}> results[{}] = {{}};\n", type, width);
        names += "auto& y = results[i];\n";
        after = format("chunk.write<{0}>(results, {1}, a.pointers[{1}]);", type, k);
        break;
      case Role::Value:
        before +=
            format("Wide<{0}> values{1}[{2}];\nchunk.read<{0}>(values{1}, {1}, a.pointers[{1}]);\n", type, k, width);
        names += format("const auto x{0} = values{0}[i];\n", k);
        break;
      case Role::Position:
        names += format("const Offset i{0} = chunk.offset({0}, i);\n", k);
        break;
      default:
        names += format("{0}* const p{1} = static_cast<{0}*>(a.pointers[{1}]) + chunk.offset({1}, i);\n", type, k);
    }
  }
  return kernel_source("walk.cuh", "MapArguments", kThreads,
                       format("if (grid_index() >= a.walk.chunks) return;\n"
                              "const Chunk<kMostMapOperands> chunk(a.walk, grid_index());\n"
                              "{}UNROLL for (int i = 0; i < {}; ++i) {{\nif (i >= chunk.count) continue;\n{}{}\n}}\n{}",
                              before, width, names, code, after));
}

Launch Map::launch(std::string_view code) {
  if (operands_.size() > kMostMapOperands) fail(ErrorCode::NotImplemented, "it has too many operands for a GPU kernel");
  const int width = is_one_by_one_ ? 1 : width_for(operands_[0].dtype);
  set_walk(arguments_.walk, shape_, operands_, width, lead_);
  return launch_of(device_.function(source(code, width)), {ceil_div(arguments_.walk.chunks, kThreads)}, arguments_,
                   operands_, site_);
}

Launch copy_launch(CudaDevice& device, const Array& from, const Array& to) {
  return Map(device, to.shape).result(to.as_bits()).value(from.as_bits()).launch("y = x1;");
}

}  // namespace tenspeed::cuda
