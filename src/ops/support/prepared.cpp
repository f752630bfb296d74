#include "ops/support/prepared.h"

#include <mutex>

#include "ops/schema.h"

namespace tenspeed {
namespace {

// Validation refuses a model's attribute of this name, as schemas list theirs between spaces.
constexpr std::string_view kSlotName = "prepared slot";

struct Slot {
  std::mutex mutex;
  std::shared_ptr<const void> contents;
};

/// The slot is the owner of an empty tensor. The deleter's type tells it from any other owner.
struct SlotDeleter {
  Slot* slot;
  void operator()(const Slot* /*same*/) const { delete slot; }
};

Slot* slot_of(const Operation& operation) {
  const Tensor* holder = std::get_if<Tensor>(operation.find(kSlotName));
  const SlotDeleter* deleter = holder != nullptr ? std::get_deleter<SlotDeleter>(holder->owner()) : nullptr;
  return deleter != nullptr ? deleter->slot : nullptr;
}

}  // namespace

Operation with_prepared_slot(Operation operation) {
  const bool has_patterns = operation.is("RegexFullMatch") || operation.type == "Tokenizer";
  if (operation.domain != kMlDomain && !has_patterns) return operation;
  auto* slot = new Slot;
  operation.set(kSlotName, Tensor::borrow(DType::UInt8, {0}, nullptr, std::shared_ptr<Slot>(slot, SlotDeleter{slot})));
  return operation;
}

std::shared_ptr<const void> detail::prepare_once(const Operation& operation, Prepare prepare) {
  Slot* slot = slot_of(operation);
  if (slot == nullptr) return prepare(operation);
  const std::scoped_lock lock(slot->mutex);
  if (!slot->contents) slot->contents = prepare(operation);
  return slot->contents;
}

}  // namespace tenspeed
