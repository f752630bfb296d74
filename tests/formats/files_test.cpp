#include <sys/stat.h>

#include "formats/scratch_folder.h"

namespace tenspeed {
namespace {

using Files = ScratchFolder;

TEST_F(Files, AnUnfinishedFileLeavesTheOldOne) {
  write("a", "old");
  OutputFile(path("a")).write("new");
  EXPECT_EQ(read("a"), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, AMappingOutlastsItsFileAndItsPages) {
  const std::string old(20000, 'x');
  write("a", old);
  const MappedFile mapped(path("a"));
  write("a", "new");
  mapped.drop_pages(mapped.bytes().substr(5000));
  EXPECT_EQ(mapped.bytes(), old);
  EXPECT_EQ(read("a"), "new");
}

TEST_F(Files, AReplacedFileKeepsItsPermissions) {
  write("a", "old");
  std::filesystem::permissions(path("a"), std::filesystem::perms::owner_all);
  write("a", "new");
  EXPECT_EQ(std::filesystem::status(path("a")).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(Files, OnlyRegularFilesAreReadOrReplaced) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), S_IRWXU), 0);
  expect_error("got a pipe", [&] { read("pipe"); });
  expect_error("got a pipe", [&] { write("pipe", ""); });
  expect_error("its folder does not exist", [&] { write("missing/a", ""); });
}

}  // namespace
}  // namespace tenspeed
