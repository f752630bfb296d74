#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "core/mapped_file.h"
#include "core/output_file.h"
#include "tenspeed/error.h"

namespace tenspeed {

/// A fixture that gives each test an empty folder.
class ScratchFolder : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string read(const std::string& name) const { return std::string(MappedFile(path(name)).bytes()); }
  void write(const std::string& name, std::string_view bytes) const {
    OutputFile file(path(name));
    file.write(bytes);
    file.commit();
  }
  std::ptrdiff_t file_count() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

 private:
  std::string folder_ = testing::TempDir() + "tenspeed-XXXXXX";
};

template <class Action>
void expect_error(std::string_view text, Action action) {
  try {
    action();
    ADD_FAILURE() << "expected an error with: " << text;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(text), std::string_view::npos) << error.what();
  }
}

}  // namespace tenspeed
