#include "ops/support/prepared.h"

#include "core/process.h"
#include "ops/schema.h"

namespace tenspeed {
namespace {

// Validation refuses a model's attribute of this name, as schemas list theirs between spaces.
constexpr std::string_view kSlotName = "prepared slot";

struct Slot {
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
  if (const auto lock = lock_briefly(slot); slot->contents) return slot->contents;
  // Preparing is too slow to hold the lock for, so threads that come at once may each do it.
  const std::shared_ptr<const void> contents = prepare(operation);
  const auto lock = lock_briefly(slot);
  if (!slot->contents) slot->contents = contents;
  return slot->contents;
}

}  // namespace tenspeed
