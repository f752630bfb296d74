// libFuzzer's target for loading and running. Its corpus stays well formed, since only our mutator changes it.

#include <algorithm>

#include "mutator.h"
#include "run_model.h"

using namespace tenspeed::fuzz;

namespace {

Mutator mutator;

std::string_view text_of(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

size_t store(const Field& model, uint8_t* data, size_t most) {
  const std::string bytes = serialize(model);
  return bytes.size() <= most ? std::ranges::copy(bytes, data).out - data : 0;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  run_model(text_of(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Dice dice(seed);
  Field model = parse_model(text_of(data, size));
  if (dice.one_in(8)) mutator.learn(model);
  mutator.mutate(model, dice);
  return store(model, data, most);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                            size_t second_size, uint8_t* data, size_t most, unsigned seed) {
  Dice dice(seed);
  // libFuzzer would make every second mutation one of these, and most such pairs do not fit together.
  if (!dice.one_in(16)) return 0;
  Field model = parse_model(text_of(first, first_size));
  graft(model, parse_model(text_of(second, second_size)), dice);
  return store(model, data, most);
}
