// usage: damage_models FIRST COUNT LAST_MODEL SEED_MODEL...
// Loads and runs COUNT mutants of the seeds, numbered from FIRST: the fuzzer's work, but repeatable and in any build.
// Each is written to LAST_MODEL first, so that a crash leaves its cause there.

#include <cstdio>
#include <fstream>

#include "core/mapped_file.h"
#include "mutator.h"
#include "run_model.h"

using namespace tenspeed::fuzz;

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  Mutator mutator;
  std::vector<Field> seeds;
  for (int i = 4; i < argc; ++i) mutator.learn(seeds.emplace_back(parse_model(tenspeed::MappedFile(argv[i]).bytes())));

  int outcomes[3] = {};
  const int first = std::stoi(argv[1]);
  for (int number = first; number < first + std::stoi(argv[2]); ++number) {
    Dice dice(number);
    Field model = dice.pick(seeds);
    if (dice.one_in(16)) graft(model, dice.pick(seeds), dice);
    mutator.mutate(model, dice);
    const std::string bytes = serialize(model);
    std::ofstream(argv[3], std::ios::binary) << bytes;
    ++outcomes[static_cast<size_t>(run_model(bytes))];
  }
  std::printf("%d refused, %d failed, %d ran\n", outcomes[0], outcomes[1], outcomes[2]);
}
