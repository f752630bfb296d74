// Reductions, softmax and norms.

#include <algorithm>
#include <bit>

#include "core/convert.h"
#include "cuda/lowering/recipe.h"
#include "ops/fused.h"
#include "ops/inference.h"

namespace tenspeed::cuda {
namespace {

using Axes = SmallVector<bool, 16>;
/// The largest total is a value with its position.
constexpr size_t kTotalBytes = 16;

/// All have strides for the input's shape.
struct Lines {
  Array output;
  Array input;
  Axes along;
  Array scale = {};
  Array bias = {};
};

Axes axes_from(size_t first, size_t end, size_t rank) {
  Axes axes(rank, false);
  std::fill(axes.begin() + first, axes.begin() + end, true);
  return axes;
}

Launch launch_lines(CudaDevice& device, const Lines& lines, const std::string& code, float epsilon = 0) {
  const Array& x = lines.input;
  Shape outer = x.shape;
  Shape inner = x.shape;
  Array position;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    (lines.along[axis] ? outer : inner)[axis] = 1;
    if (lines.along[axis]) position = position_on(x.shape, axis);
  }
  if (std::ranges::count(lines.along, true) != 1) position = {};
  const Array operands[] = {lines.output, x, lines.scale, lines.bias, position};
  const int width = width_for(x.dtype);
  LineArguments arguments{.length = static_cast<float>(element_count(inner)), .epsilon = epsilon};
  set_walk(arguments.lines, outer, operands, 1, LineArguments::kInput);
  set_walk(arguments.along, inner, operands, width, LineArguments::kInput);
  // A vector must be aligned in every line.
  for (int k = 0; k < LineArguments::kPosition; ++k) {
    const auto size = static_cast<int64_t>(operands[k].present() ? size_of(operands[k].dtype) : 1);
    const auto is_aligned = [&](Offset stride) {
      return stride * size % std::min<int64_t>(width * size, kVectorBytes) == 0;
    };
    if (!std::ranges::all_of(arguments.lines.strides[k], is_aligned)) arguments.along.vectors &= ~(1U << k);
  }
  const int64_t count = arguments.lines.chunks;
  arguments.across = arguments.along.strides[LineArguments::kInput][0] != 1 && count > 1 ? 1 : 0;
  // Across, a warp should read a whole stretch of memory. Many lines need no large teams to fill the GPU.
  const int64_t least_lines = arguments.across != 0 ? std::min<int64_t>(std::bit_ceil<uint64_t>(count), kWarp) : 1;
  const int64_t most_team =
      std::min<int64_t>(kThreads / least_lines, count >= 2048 && arguments.along.chunks <= 256 ? kWarp : kThreads);
  arguments.team = to_int(std::min<int64_t>(most_team, std::bit_ceil(arguments.along.chunks)));
  const Function& function =
      device.function(kernel_source("lines.cuh", "LineArguments", kThreads,
                                    format("using Value = Wide<{0}>;\nconst Line<{0}, {1}, {2}> line(a);\n{3};",
                                           type_name(x.dtype), type_name(lines.output.dtype), width, code)));
  return launch_of(function, {ceil_div(count, kThreads / arguments.team), kThreads, kThreads * kTotalBytes}, arguments,
                   operands);
}

/// Gives the output a stride for each axis of the input.
Launch launch_reduction(CudaDevice& device, const Arrays& arrays, const Axes& along, const std::string& code) {
  const Array& y = arrays.output();
  Strides strides;
  for (size_t axis = 0, own = 0; axis < along.size(); ++axis) {
    strides.push_back(along[axis] ? 0 : y.strides[own]);
    if (!along[axis] || y.rank() == along.size()) ++own;
  }
  return launch_lines(device, {y.seen_as(arrays.input(0).shape, strides), arrays.input(0), along},
                      format("line.set({})", code));
}

std::string reduction_code(std::string_view kind, const Edge* input) {
  const auto fold = [](std::string_view start, std::string_view term, std::string_view combined) {
    return format("line.fold({}, [](Value x, Offset) {{ return {}; }}, [](auto x, auto y) {{ return {}; }})", start,
                  term, combined);
  };
  const DType dtype = input->type.dtype;
  need_number(input);
  if (kind == "Max") return "line.largest()";
  if (kind == "Min") return fold("highest<Value>()", "x", "minimum(x, y)");
  need(is_float(dtype) || dtype == DType::Int32 || dtype == DType::Int64, "it has no kernel for {}", dtype);
  if (kind == "Sum") return fold("Value(0)", "x", "x + y");
  if (kind == "Prod") return fold("Value(1)", "x", "x * y");
  if (kind == "L1") return fold("Value(0)", "magnitude(x)", "x + y");
  if (kind == "SumSquare") return fold("Value(0)", "x * x", "x + y");
  need_float(input);
  if (kind == "L2") return format("sqrtf({})", reduction_code("SumSquare", input));
  if (kind == "LogSum") return format("logf({})", reduction_code("Sum", input));
  return kind == "LogSumExp" ? "line.log_sum_exp()" : reduction_code("Sum", input) + " / a.length";
}

Axes reduced_axes(const Operation& op, const Arrays& arrays) {
  const size_t rank = arrays.input(0).rank();
  if (op.type.starts_with("Global")) return axes_from(2, rank, rank);
  const std::span<const int64_t> attribute = op.get_ints("axes");
  Shape listed =
      arrays.input(1).present() ? to_ints(*arrays.input(1).known) : Shape(attribute.begin(), attribute.end());
  if (op.type.starts_with("Arg")) listed = {op.get_int("axis", 0)};
  Axes axes(rank, listed.empty() && !op.get_bool("noop_with_empty_axes"));
  for (const int64_t axis : listed) axes[resolve_axis(axis, static_cast<int64_t>(rank))] = true;
  return axes;
}

Recipe reduction(const Node& node, CudaDevice& device) {
  const Operation& op = node.operation;
  need_number(node.input(0));
  const std::string code = op.type.starts_with("Arg")
                               ? format("line.best_position({}, {})", op.is("ArgMax"), op.get_bool("select_last_index"))
                               : reduction_code(op.is("GlobalMaxPool")       ? "Max"
                                                : op.is("GlobalAveragePool") ? "Mean"
                                                                             : op.type.substr(6),
                                                node.input(0));
  return {"reduce", [&device, op, code](const Arrays& arrays) {
            return launch_reduction(device, arrays, reduced_axes(op, arrays), code);
          }};
}

Recipe softmax(const Node& node, CudaDevice& device) {
  need_float(node.input(0));
  const Operation& op = node.operation;
  const bool flattens = op.opset < 13 && !op.is("LpNormalization");
  const std::string code = op.is("Softmax")      ? "line.softmax()"
                           : op.is("LogSoftmax") ? "line.log_softmax()"
                                                 : format("line.scale_to_unit_norm({})", op.get_int("p", 2) == 2);
  const auto prepare = [&device, code, flattens, given = op.get_int("axis", flattens ? 1 : -1)](const Arrays& arrays) {
    const size_t rank = arrays.input(0).rank();
    const size_t axis = resolve_axis(given, static_cast<int64_t>(rank));
    return launch_lines(device, {arrays.output(), arrays.input(0), axes_from(axis, flattens ? rank : axis + 1, rank)},
                        code);
  };
  return {.name = op.is("LpNormalization") ? "norm" : "softmax", .prepare = prepare, .works_in_place = true};
}

std::string norm_code(const Node& node, bool centres) {
  need_float(node.input(0));
  need_float(node.output());
  const Edge* parameter = node.input(1) != nullptr   ? node.input(1)
                          : node.input(2) != nullptr ? node.input(2)
                                                     : node.input(0);
  need_float(parameter);
  need(node.input(2) == nullptr || node.input(2)->type.dtype == parameter->type.dtype,
       "its scale and bias differ in type");
  return format("line.normalize<{}>({})", type_name(parameter->type.dtype), centres);
}

Recipe layer_norm(const Node& node, CudaDevice& device) {
  const Operation& op = node.operation;
  need(node.outputs().size() == 1, "it does not give its statistics");
  const std::string code = norm_code(node, node.body ? !op.get_bool("rms") : op.is("LayerNormalization"));
  const auto prepare = [&device, code, given = op.get_int("axis", -1),
                        epsilon = op.get_float("epsilon", 1e-5F)](const Arrays& arrays) {
    const Array& x = arrays.input(0);
    const Axes along = axes_from(resolve_axis(given, static_cast<int64_t>(x.rank())), x.rank(), x.rank());
    return launch_lines(
        device,
        {arrays.output(), x, along, arrays.input(1).broadcast_to(x.shape), arrays.input(2).broadcast_to(x.shape)}, code,
        epsilon);
  };
  Recipe recipe{.name = "norm", .prepare = prepare, .read_inputs = 3, .works_in_place = true};
  if (!node.body) return recipe;
  recipe.accept = [dtype = node.output()->type.dtype](Kernel::Inputs inputs, Operand& output) {
    Shape shape = inputs[0].shape;
    for (const Operand& input : inputs.first(std::min<size_t>(inputs.size(), 3))) {
      if (!broadcast_into(shape, input.shape)) return false;
    }
    output = {dtype, shape};
    return !shape.empty() && shape == inputs[0].shape;
  };
  return recipe;
}

Recipe group_norm(const Node& node, CudaDevice& device) {
  const auto prepare = [&device, code = norm_code(node, true), op = node.operation](const Arrays& arrays) {
    Shape box = arrays.output().shape;
    const int64_t groups = op.get_int("num_groups", box[1]);
    box[1] /= groups;
    box.insert(box.begin() + 1, groups);
    const auto parameter = [&](const Array& vector) {
      Array array = along_axis(vector, box, 1);
      if (vector.size() != groups) array.strides[1] = (array.strides[2] = vector.strides[0]) * box[2];
      return array;
    };
    return launch_lines(device,
                        {arrays.output().reshaped(box), arrays.input(0).reshaped(box),
                         axes_from(2, box.size(), box.size()), parameter(arrays.input(1)), parameter(arrays.input(2))},
                        code, op.get_float("epsilon", 1e-5F));
  };
  return {.name = "norm", .prepare = prepare, .works_in_place = true};
}

}  // namespace

std::optional<Recipe> lower_lines(const Node& node, const Lowering& lowering) {
  if (is_one_of(node, {"ArgMax", "ArgMin", "GlobalAveragePool", "GlobalMaxPool", "ReduceL1", "ReduceL2", "ReduceLogSum",
                       "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
                       "ReduceSumSquare"})) {
    return reduction(node, lowering.device);
  }
  if (is_one_of(node, {"LogSoftmax", "LpNormalization", "Softmax"})) return softmax(node, lowering.device);
  if (is_one_of(node, {"GroupNormalization", "InstanceNormalization"})) return group_norm(node, lowering.device);
  const bool is_norm = fused::is(node.operation, fused::kLayerNorm) ||
                       is_one_of(node, {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"});
  return is_norm ? std::optional(layer_norm(node, lowering.device)) : std::nullopt;
}

}  // namespace tenspeed::cuda
