#pragma once

#include <functional>
#include <vector>

#include "cache/entry_file.h"
#include "graph/model.h"
#include "runtime/packings.h"
#include "tenspeed/report.h"

namespace tenspeed::cache {

/// The slow part of loading, done. Compiling it takes no pass and packs nothing.
struct Entry {
  Model model;
  std::vector<Report::Pass> passes;
  Packings packings;
};

/// Whether the elements of a weight that is packed are needed as well.
using IsRead = std::function<bool(const Constant*)>;

/// The draft refers to the entry's weights.
EntryDraft draft_of(const Entry& entry, const Label& label, const IsRead& is_read);

/// The weights stay in the file. One that is only packed has a type and a shape, but no elements.
Entry read_entry(const EntryFile& file);

}  // namespace tenspeed::cache
