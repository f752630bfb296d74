#include "run_model.h"

#include <algorithm>

#include "formats/onnx/field_numbers.h"
#include "formats/onnx/fields.h"
#include "tenspeed/session.h"
#include "watchdog.h"

namespace tenspeed::fuzz {
namespace {

Value made_up(const DeclaredType& type) {
  const auto tensor = [](DType dtype, const Shape& shape) {
    return Tensor::zeros(dtype == DType::Undefined ? DType::Float32 : dtype, shape);
  };
  if (type.element == nullptr) {
    Shape shape;
    for (const DeclaredDim& dim : type.shape.value_or(std::vector<DeclaredDim>()))
      shape.push_back(dim.size.value_or(2));
    return tensor(type.dtype, shape);
  }
  if (type.kind == DeclaredType::Kind::Map)
    return Value::map(tensor(type.dtype, {1}), tensor(type.element->dtype, {1}));
  Value item = made_up(*type.element);
  if (type.kind == DeclaredType::Kind::Optional) return item;
  return Value::sequence(item.is_tensor() ? item.dtype() : DType::Undefined, {item, item});
}

int64_t version_of(std::string_view model) {
  for (onnx::Fields field(model); field.next();) {
    if (field.number() == onnx::model_field::kVersion) return field.integer();
  }
  return 0;
}

}  // namespace

Settings::Settings(int64_t version) : declared(static_cast<Declared>(static_cast<uint64_t>(version) / 8 % 3)) {
  using enum OptimizationLevel;
  constexpr OptimizationLevel kLevels[] = {All, All, All, All, Extended, Basic, DisableAll, DisableAll};
  const size_t choice = static_cast<uint64_t>(version) % 8;
  options = {.level = kLevels[choice], .threads = 1, .log_severity = 4};
  if (choice == 2) options.config["tenspeed.isa"] = "baseline";
  if (choice == 3 || choice == 7) options.config["tenspeed.plain_kernels"] = "1";
}

Outcome run_model(std::string_view bytes) {
  Watchdog watchdog;
  Outcome outcome = Outcome::Refused;
  try {
    const Session session(std::as_bytes(std::span(bytes)), Settings(version_of(bytes)).options);
    outcome = Outcome::Failed;
    std::vector<Feed> feeds;
    for (const Port& input : session.inputs()) feeds.push_back({input.name, made_up(input.type)});
    // The second run reuses the plans and the memory of the first.
    for (int run = 0; run < 2; ++run) session.run(feeds, {}, watchdog.options_for_a_run());
    return Outcome::Ran;
  } catch (const Error&) {
    return outcome;
  }
}

}  // namespace tenspeed::fuzz
