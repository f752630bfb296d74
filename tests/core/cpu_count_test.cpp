#include "core/cpu_count.h"

#include "formats/scratch_folder.h"

namespace tenspeed {
namespace {

class Quota : public ScratchFolder {
 protected:
  void put(const std::string& name, std::string_view text) const {
    make_folder(path(name.substr(0, name.rfind('/'))));
    write(name, text);
  }
  int64_t cores() const { return cores_in_quota(path("")); }
};

TEST_F(Quota, IsZeroWithoutALimit) {
  EXPECT_EQ(cores(), 0);
  put("proc/self/cgroup", "3:cpu:/\n0::/\n");
  put("sys/fs/cgroup/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cores(), 0);
}

TEST_F(Quota, OfAContainerIsRoundedUp) {
  put("proc/self/cgroup", "0::/\n");
  put("sys/fs/cgroup/cpu.max", "150000 100000\n");
  EXPECT_EQ(cores(), 2);
}

TEST_F(Quota, IsTheLeastOfTheGroupAndThoseAbove) {
  put("proc/self/cgroup", "0::/system.slice/app:1.service\n");
  put("sys/fs/cgroup/system.slice/app:1.service/cpu.max", "600000 100000\n");
  put("sys/fs/cgroup/user.slice/cpu.max", "100000 100000\n");
  EXPECT_EQ(cores(), 6);
  put("sys/fs/cgroup/system.slice/cpu.max", "200000 50000\n");
  EXPECT_EQ(cores(), 4);
}

TEST_F(Quota, OfVersionOneIsFoundAtTheTopInsideAContainer) {
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cores(), 3);
}

}  // namespace
}  // namespace tenspeed
