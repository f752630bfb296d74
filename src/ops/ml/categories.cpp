// Operators that look categories up, and those on maps.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <vector>

#include "core/maps.h"
#include "ops/registry.h"
#include "ops/support/classical.h"
#include "ops/support/compose.h"
#include "ops/support/elements.h"
#include "ops/support/prepared.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

/// Strings, or numbers of 64 bits whose bytes are equal when they are. NaN equals NaN.
Tensor comparable(const Tensor& keys) {
  if (keys.dtype() == DType::String) return keys;
  if (!is_floating(keys.dtype())) return convert(keys, DType::Int64);
  Tensor wide(DType::Float64, keys.shape());
  convert_into(keys, wide);
  for (double& key : wide.span<double>()) key = std::isnan(key) ? std::numeric_limits<double>::quiet_NaN() : key + 0.0;
  return wide;
}

/// Finds the positions of keys in a list. Of equal ones, the last counts.
class KeyIndex {
 public:
  explicit KeyIndex(const Tensor& keys) : keys_(comparable(keys)) {
    for (int64_t i = 0; i < keys_.size(); ++i) positions_[bytes_of(keys_, i)] = i;
  }

  /// Calls `visit(i, position)` for each element, with -1 for one that is not in the list.
  template <class Visit>
  void look_up(const Tensor& elements, Visit visit) const {
    const Tensor wanted = comparable(elements);
    require(wanted.dtype() == keys_.dtype(), "keys of {} cannot match {}", keys_.dtype(), elements.dtype());
    for (int64_t i = 0; i < wanted.size(); ++i) {
      const auto found = positions_.find(bytes_of(wanted, i));
      visit(i, found != positions_.end() ? found->second : -1);
    }
  }

 private:
  static std::string_view bytes_of(const Tensor& keys, int64_t i) {
    if (keys.dtype() == DType::String) return keys.data<std::string>()[i];
    return {storage<char>(keys) + i * sizeof(int64_t), sizeof(int64_t)};
  }

  Tensor keys_;
  std::unordered_map<std::string_view, int64_t> positions_;
};

Tensor positions_up_to(int64_t count) {
  Tensor positions(DType::Int64, {count});
  std::iota(positions.data<int64_t>(), positions.data<int64_t>() + count, 0);
  return positions;
}

Tensor default_value(const Operation& op, DType dtype) {
  if (op.has("default_tensor")) {
    const Tensor& given = op.get_tensor("default_tensor");
    require(given.dtype() == dtype && given.size() == 1, "default_tensor must be one {}, got {}", dtype, given);
    return given;
  }
  if (dtype == DType::String) return Tensor::scalar(std::string(op.get_string("default_string", "_Unused")));
  if (is_floating(dtype)) return convert(Tensor::scalar(op.get_float("default_float", -0.0F)), dtype);
  return convert(Tensor::scalar(op.get_int("default_int64", -1)), dtype);
}

struct Translation {
  Translation(const Operation& op, const Tensor& keys, const Tensor& to)
      : index(keys), values(to), fallback(default_value(op, to.dtype())) {
    require_length("the values", to.size(), keys.size());
  }

  void apply(Call& call) const {
    index.look_up(call.input(0), [&](int64_t i, int64_t position) {
      copy_run(position < 0 ? fallback : values, std::max<int64_t>(position, 0), call.output(), i, 1);
    });
  }

  KeyIndex index;
  Tensor values;
  Tensor fallback;
};

Tensor label_values(const Operation& op) {
  return required_list(op, {"values_floats", "values_int64s", "values_strings", "values_tensor"});
}

struct LabelTable : Translation {
  explicit LabelTable(const Operation& op)
      : Translation(op, required_list(op, {"keys_floats", "keys_int64s", "keys_strings", "keys_tensor"}),
                    label_values(op)) {}
};

/// CategoryMapper and the first LabelEncoder go either way, by the type of their input.
struct TwoWayTable {
  explicit TwoWayTable(const Operation& op)
      : strings(required_list(op, {"cats_strings", "classes_strings"})),
        numbers(op.type == "LabelEncoder" ? positions_up_to(strings.size()) : required_list(op, {"cats_int64s"})),
        to_numbers(op, strings, numbers),
        to_strings(op, numbers, strings) {
    require(strings.dtype() == DType::String && numbers.dtype() == DType::Int64, "expected strings and integers");
  }

  Tensor strings;
  Tensor numbers;
  Translation to_numbers;
  Translation to_strings;
};

void two_way_types(Inference& node) {
  if (node.dtype(0) != DType::Undefined)
    node.set_dtype(0, node.dtype(0) == DType::String ? DType::Int64 : DType::String);
}

void two_way(Call& call) {
  const auto table = prepared<TwoWayTable>(call.op);
  (call.input(0).dtype() == DType::String ? table->to_numbers : table->to_strings).apply(call);
}

Tensor categories_of(const Operation& op) {
  return required_list(op, {"cats_int64s", "cats_strings", "int64_vocabulary", "string_vocabulary"});
}

struct Categories : KeyIndex {
  explicit Categories(const Operation& op) : KeyIndex(categories_of(op)) {}
};

void one_hot_shapes(Inference& node) {
  Dims dims = node.dims(0);
  dims.push_back(categories_of(node.op).size());
  node.set_dims(0, dims);
}

void one_hot(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  const bool allows_unknown = call.op.get_bool("zeros", true);
  fill_all(y);
  prepared<Categories>(call.op)->look_up(
      is_floating(x.dtype()) ? convert(x, DType::Int64) : x, [&](int64_t i, int64_t position) {
        require(position >= 0 || allows_unknown, "element {} is not among the categories", i);
        if (position >= 0) y.data<float>()[i * y.shape().back() + position] = 1;
      });
}

void dict_vectorizer(Call& call) {
  const Value& map = call.value(0);
  Tensor y = Tensor::zeros(map.map_values().dtype(), {1, categories_of(call.op).size()});
  prepared<Categories>(call.op)->look_up(map.map_keys(), [&](int64_t i, int64_t position) {
    if (position >= 0) copy_run(map.map_values(), i, y, position, 1);
  });
  call.set_output(0, y);
}

/// Maps are ordered by their keys.
struct SortedKeys {
  explicit SortedKeys(const Tensor& given) : order(positions_up_to(given.size())) {
    dispatch(TypeList<int64_t, std::string>(), given.dtype(), [&]<class T>() {
      const T* list = given.data<T>();
      std::ranges::sort(order.span<int64_t>(), [&](int64_t a, int64_t b) { return list[a] < list[b]; });
    });
    keys = standard("Gather", {given, order});
  }

  Tensor order;
  Tensor keys;
};

DType cast_type(const Operation& op) {
  constexpr DType kChoices[] = {DType::Float32, DType::String, DType::Int64};
  return kChoices[choice_index(op, "cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
}

void cast_map(Call& call) {
  const SortedKeys sorted(call.value(0).map_keys());
  const DType dtype = cast_type(call.op);
  const Tensor values = standard("Cast", {standard("Gather", {call.value(0).map_values(), sorted.order})},
                                 {{"to", static_cast<int64_t>(dtype)}});
  if (choice_index(call.op, "map_form", {"DENSE", "SPARSE"}) == 0) {
    return call.set_output(0, values.reshaped({1, values.size()}));
  }
  Tensor y = Tensor::zeros(dtype, {1, call.op.get_int("max_map", 1)});
  if (dtype == DType::String) std::ranges::fill(y.span<std::string>(), std::string("0"));
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t key = sorted.keys.data<int64_t>()[i];
    require(key >= 0, "the keys of a sparse map must not be negative, got {}", key);
    if (key < y.size()) copy_run(values, i, y, key, 1);
  }
  call.set_output(0, y);
}

struct SortedLabels : SortedKeys {
  explicit SortedLabels(const Operation& op) : SortedKeys(class_labels(op)) {}
};

void zip_map(Call& call) {
  const auto labels = prepared<SortedLabels>(call.op);
  const Tensor& x = call.input(0);
  const std::span<const int64_t> order = labels->order.span<int64_t>();
  const int64_t classes = std::ssize(order);
  require(x.dtype() == DType::Float32 && (x.rank() == 1 || x.rank() == 2) && x.shape().back() == classes,
          "the input must be float32 with a column for each of the {} labels, got {}", classes, x);
  // The keys are copied once, because the maps may go to the caller as they are.
  const Value blank = Value::map(labels->keys.clone(), Tensor(DType::Float32, {classes}));
  Tensor all(DType::Float32, x.shape());
  std::vector<Value> maps;
  maps.reserve(x.size() / classes);
  for (int64_t first = 0; first < x.size(); first += classes) {
    float* row = all.data<float>() + first;
    for (int64_t i = 0; i < classes; ++i) row[i] = x.data<float>()[first + order[i]];
    maps.push_back(with_values(blank, Tensor::borrow(DType::Float32, {classes}, row, all.owner())));
  }
  call.set_output(0, Value::sequence(DType::Undefined, std::move(maps)));
}

}  // namespace

void register_categories(OpRegistry& ops) {
  Schema two_ways{.domain = kMlDomain,
                  .attributes = "cats_int64s cats_strings default_int64 default_string",
                  .types = two_way_types,
                  .shapes = same_dims_as_input,
                  .compute = two_way};
  ops.add("CategoryMapper", two_ways);
  two_ways.attributes = "classes_strings default_int64 default_string";
  ops.add("LabelEncoder", two_ways);
  ops.add("LabelEncoder",
          {.domain = kMlDomain,
           .since = 2,
           .attributes = "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
                         "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor",
           .types = [](Inference& node) { node.set_dtype(0, label_values(node.op).dtype()); },
           .shapes = same_dims_as_input,
           .compute = [](Call& call) { prepared<LabelTable>(call.op)->apply(call); }});
  ops.add("OneHotEncoder", {.domain = kMlDomain,
                            .attributes = "cats_int64s cats_strings zeros",
                            .types = outputs_are<DType::Float32>,
                            .shapes = one_hot_shapes,
                            .compute = one_hot});
  ops.add("DictVectorizer", {.domain = kMlDomain,
                             .attributes = "int64_vocabulary string_vocabulary",
                             .types = outputs_are<DType::Undefined>,
                             .compute = dict_vectorizer});
  ops.add("CastMap", {.domain = kMlDomain,
                      .attributes = "cast_to map_form max_map",
                      .types = [](Inference& node) { node.set_dtype(0, cast_type(node.op)); },
                      .compute = cast_map});
  ops.add("ZipMap", {.domain = kMlDomain,
                     .attributes = "classlabels_int64s classlabels_strings",
                     .types = kOutputsAreNotTensors,
                     .compute = zip_map});
}

}  // namespace tenspeed
