#pragma once

#include <forward_list>

#include "arrays.h"
#include "tenspeed/session.h"

namespace tenspeed::python {

/// A Session that takes and gives Python objects, and releases the GIL while it loads and runs.
class PythonSession {
 public:
  /// `source` is the model itself, or its path.
  PythonSession(const nb::bytes& source, bool is_path, const SessionOptions& options);

  const Session& session() const { return session_; }
  nb::object run(nb::handle output_names, nb::handle input_feed, const RunOptions* options) const;
  /// For each wanted name, `outputs` has a tensor to write to, or where to make one: a GPU's number, or None for the
  /// host. The result has the same tensors, or the new values.
  nb::list run_into(nb::handle input_feed, const nb::dict& outputs, const RunOptions* options) const;
  nb::bytes end_profiling() const;

 private:
  /// Holds the names that the model lacks, for the session to refuse.
  using UnknownNames = std::forward_list<std::string>;

  std::vector<Feed> read_feeds(nb::handle input_feed, Borrowed& borrowed, UnknownNames& unknown) const;
  SmallVector<std::string_view, 8> read_output_names(nb::handle names, UnknownNames& unknown) const;
  std::string_view output_name(nb::handle name, UnknownNames& unknown) const;
  [[noreturn]] void throw_missing_inputs(const std::vector<Feed>& feeds) const;

  Session session_;
  // From a name to its port's position. A str remembers its hash, so a run neither encodes nor copies any name.
  nb::dict input_positions_;  // the overridable initializers come after the inputs
  nb::dict output_positions_;
  size_t required_count_ = 0;
};

}  // namespace tenspeed::python
