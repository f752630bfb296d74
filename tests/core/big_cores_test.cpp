#include "core/big_cores.h"

#include "formats/scratch_folder.h"

namespace tenspeed {
namespace {

using Cpus = std::vector<int>;

class BigCores : public ScratchFolder {
 protected:
  void describe(const std::string& file, const std::vector<int>& speeds) const {
    for (size_t cpu = 0; cpu < speeds.size(); ++cpu) {
      const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(cpu);
      make_folder(path(folder + "/cpufreq"));
      write(folder + "/" + file, std::to_string(speeds[cpu]) + "\n");
    }
  }
  Cpus among(const Cpus& cpus) const { return big_cores_among(cpus, path("")); }
};

TEST_F(BigCores, AreAllButTheSlowestKind) {
  describe("cpu_capacity", {160, 160, 160, 160, 498, 498, 1024, 1024});
  EXPECT_EQ(among({0, 1, 2, 3, 4, 5, 6, 7}), (Cpus{4, 5, 6, 7}));
}

TEST_F(BigCores, AreJudgedWithinTheAffinityMask) {
  describe("cpu_capacity", {400, 400, 1024, 1024});
  EXPECT_EQ(among({0, 1}), (Cpus{0, 1}));
  EXPECT_EQ(among({1, 3}), Cpus{3});
}

TEST_F(BigCores, AreAllWhereOnlyClockRatesDiffer) {
  describe("cpu_capacity", {790, 790, 1024});
  EXPECT_EQ(among({0, 1, 2}), (Cpus{0, 1, 2}));
}

TEST_F(BigCores, GoByClockRateWithoutCapacitiesAndAreAllWithoutEither) {
  EXPECT_EQ(among({0, 1, 2}), (Cpus{0, 1, 2}));
  describe("cpufreq/cpuinfo_max_freq", {2400000, 1400000, 1400000});
  EXPECT_EQ(among({0, 1, 2}), Cpus{0});
  describe("cpu_capacity", {1024, 1024, 400});
  EXPECT_EQ(among({0, 1, 2}), (Cpus{0, 1}));
}

}  // namespace
}  // namespace tenspeed
