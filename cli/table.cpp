#include "table.h"

#include <algorithm>

#include "core/format.h"

namespace tenspeed::cli {
namespace {

// A longer cell sticks out, and does not widen all the other rows.
constexpr size_t kWidestColumn = 72;

}  // namespace

std::string without_controls(std::string_view text) {
  std::string clean(text);
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; };
  std::replace_if(clean.begin(), clean.end(), is_control, ' ');
  return clean;
}

Table::Table(std::string_view alignment, const std::vector<std::string>& heading) : alignment_(alignment) {
  add(heading);
}

void Table::add(const std::vector<std::string>& row) {
  std::vector<std::string>& cells = rows_.emplace_back();
  for (const std::string& cell : row) cells.push_back(without_controls(cell));
  cells.resize(alignment_.size());
}

std::string Table::text() const {
  if (rows_.size() == 1) return {};
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::clamp(row[i].size(), widths[i], kWidestColumn);
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], row[i].size()), ' ');
      line += alignment_[i] == 'r' ? format("{}{}  ", padding, row[i]) : format("{}{}  ", row[i], padding);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + "\n";
  }
  return text + "\n";
}

}  // namespace tenspeed::cli
