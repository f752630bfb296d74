#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "diagnose/made_up_inputs.h"
#include "diagnose/progress.h"
#include "formats/model_source.h"
#include "tenspeed/session.h"

namespace tenspeed::diagnose {

/// What check, explain and tune look at: a model, the user's options for it, and inputs.
class Subject {
 public:
  /// `model` is a path, or else the model's bytes, which must outlive this.
  Subject(std::string_view model, bool is_path, SessionOptions session_options);

  /// Sets `inputs` to the given ones, and made-up ones for the rest.
  void set_inputs(Inputs given, const InputShapes& shapes);
  /// The names point into `inputs`.
  std::vector<Feed> feeds() const { return as_feeds(inputs); }

  /// The path, or "model bytes".
  const std::string& origin() const { return source_.origin; }
  const ModelSource& source() const { return source_; }
  /// As in Session.
  const std::vector<Port>& required_inputs() const { return required_; }
  const std::vector<Port>& overridable_initializers() const { return overridable_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Throws, listing the inputs, if there is none of that name.
  const Port& find_input(std::string_view name) const;

  /// Throws now if a result could not be written there, or would replace the model or its external data.
  void prepare_to_write(const std::string& path) const;

  Session load(const SessionOptions& session_options) const;
  /// A fresh copy as the file has it, with the options' overrides, validated and with its types inferred.
  Model read() const;

  SessionOptions options;
  Inputs inputs;
  std::vector<std::string> made_up;  ///< the names of those `inputs` that were not given
  Progress progress = [](auto...) {};

 private:
  ModelSource source_;
  std::vector<Port> required_;
  std::vector<Port> overridable_;
  std::vector<Port> outputs_;
};

/// The input of that name among these. Throws, listing the required ones, if there is none.
const Port& find_input(const std::vector<Port>& required, const std::vector<Port>& overridable, std::string_view name);
/// Such as "the inputs are 'x' (float32 [1,3])".
std::string list_inputs(const std::vector<Port>& required);

}  // namespace tenspeed::diagnose
