#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenspeed::cli {

/// Models are untrusted, and a control character in a name could command the terminal.
std::string without_controls(std::string_view text);

/// Text in aligned columns, the first row being the heading.
class Table {
 public:
  /// `alignment` has 'l' or 'r' for each column.
  Table(std::string_view alignment, const std::vector<std::string>& heading);

  void add(const std::vector<std::string>& row);
  /// Ends with a blank line. Empty if there is only the heading.
  std::string text() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tenspeed::cli
