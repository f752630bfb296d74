#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/mapped_file.h"
#include "diagnose/tune/tune.h"
#include "quantize/error_budget.h"
#include "tenspeed/settings.h"

namespace tenspeed::diagnose::tuning {

/// The model in one precision, on one provider.
struct Form {
  std::string precision;
  Settings settings;
  bool is_lossy = false;
  /// If it needs a model of its own: how that is made, and then the file, which has no name.
  std::optional<quantize::Method> method = {};
  std::shared_ptr<const MappedFile> converted = {};
  /// Whether the most harmful nodes stay in float, as many as the error budget needs.
  bool is_mixed = false;

  bool can_be_mixed() const { return method && !is_mixed; }
  bool is_on_gpu() const { return settings.backend != Backend::Cpu; }
  std::string provider() const;
};

/// The default first, then the others that the request allows and the machine may have, the likeliest to win first.
std::vector<Form> list_forms(const Subject& subject, const Request& request, const Model& model);

Form mixed_form(Form whole);

/// Makes its model. That is written at `scratch_path`, and at once unlinked.
void convert(Form& form, const Subject& subject, std::span<const quantize::Sample> samples, double max_error,
             const std::string& scratch_path, const Progress& progress);

/// With those settings, and whatever else the subject's options have that a file cannot.
Session load(const Subject& subject, const Form& form, const Settings& settings);

/// Throws, with the reason, if the session fell back to another provider or precision.
void require_in_effect(const Form& form, const Session& session);

}  // namespace tenspeed::diagnose::tuning
