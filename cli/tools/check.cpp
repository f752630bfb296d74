#include "diagnose/check.h"

#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "feeds.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "json_input.h"
#include "table.h"
#include "tool.h"

namespace tenspeed::cli {
namespace {

using diagnose::CheckResult;
using diagnose::Subject;
using NamedValues = std::vector<std::pair<std::string, Value>>;

constexpr size_t kMostLayersShown = 10;

/// `numpy.savez` calls the arrays that it is given without names arr_0, arr_1 and so on.
NamedValues read_archive(const Subject& subject, const std::string& path) {
  std::map<std::string, Tensor> arrays = read_npz(path);
  require(!arrays.empty(), "{}: expected arrays, got none", path);
  NamedValues values;
  for (size_t i = 0; i < subject.outputs().size(); ++i) {
    const std::string& name = subject.outputs()[i].name;
    auto array = arrays.extract(arrays.contains(name) ? name : format("arr_{}", i));
    if (array) values.emplace_back(name, array.mapped());
  }
  values.insert(values.end(), arrays.begin(), arrays.end());
  return values;
}

NamedValues read_expected(const Subject& subject, const std::string& word) {
  size_t equals = status_of(word) ? std::string::npos : word.find('=');
  for (const Port& output : subject.outputs()) {
    if (equals < output.name.size() && word.starts_with(output.name + "=")) equals = output.name.size();
  }
  if (equals != std::string::npos) {
    const std::string name = word.substr(0, equals);
    const std::string source = word.substr(equals + 1);
    if (source.ends_with(".npy")) return {{name, read_npy(source)}};
    return {{name, read_json_value(source, port_to_expect(subject, name).type)}};
  }
  if (word.ends_with(".npz")) return read_archive(subject, word);
  require(word.ends_with(".npy"), "expected NAME=VALUE, a .npz file or a .npy file, got '{}'", word.substr(0, 80));
  require(subject.outputs().size() == 1, "the model has {} outputs, so name one: NAME={}", subject.outputs().size(),
          word);
  return {{subject.outputs()[0].name, read_npy(word)}};
}

std::string size_of_error(double error) { return error == 0 ? "0" : format("{:.1e}", error); }

std::string layers_text(const CheckResult::Comparison& comparison) {
  std::vector<const CheckResult::Layer*> shown;
  for (const CheckResult::Layer& layer : comparison.layers) shown.push_back(&layer);
  std::ranges::stable_sort(shown, std::greater(), &CheckResult::Layer::own_error);
  shown.resize(std::min(shown.size(), kMostLayersShown));
  std::ranges::sort(shown);
  Table table("llrr", {"Layers that lose most", "Operator", "Own error", "Error so far"});
  for (const CheckResult::Layer* layer : shown) {
    table.add({layer->node, layer->op, size_of_error(layer->own_error), size_of_error(layer->error)});
  }
  const std::string summary = format("{} is off from {} by {}, of {} allowed; {} layers were compared.",
                                     comparison.converted, comparison.original, size_of_error(comparison.error),
                                     size_of_error(comparison.tolerance), comparison.layers.size());
  return table.text() + without_controls(summary) + "\n\n";
}

std::string as_text(const CheckResult& result, bool wants_repro) {
  Table inputs("lll", {"Input", "Value", ""});
  for (const CheckResult::Input& input : result.inputs)
    inputs.add({input.name, input.type, input.made_up ? "made up" : ""});
  Table runs("lllrrl", {"Level", "Precision", "Provider", "Error", "Tolerance", "Verdict"});
  for (const CheckResult::Run& run : result.runs) {
    const bool has_run = run.verdict != "skipped";
    runs.add({run.level, run.precision, run.provider, has_run ? size_of_error(run.error) : "",
              has_run ? size_of_error(run.tolerance) : "", run.verdict + (run.note.empty() ? "" : ": " + run.note)});
  }
  Table expected("lrrl", {"Expected", "Error", "Tolerance", "Verdict"});
  for (const CheckResult::Expectation& each : result.expected) {
    expected.add({each.name, size_of_error(each.error), size_of_error(each.tolerance), each.verdict});
  }
  std::string text =
      inputs.text() + runs.text() + expected.text() + (result.against ? layers_text(*result.against) : "");
  for (const CheckResult::Finding& finding : result.findings) {
    text += format("{}: {}\n", finding.fails ? "Fault" : "Note", without_controls(finding.message));
    if (!finding.option.empty()) text += format("  To avoid it: {}\n", without_controls(finding.option));
  }
  if (!result.repro.empty()) return text + format("Wrote {}, which holds its input.\n", without_controls(result.repro));
  if (result.ok()) return text + "No fault was found.\n";
  return text + (wants_repro ? "No file was written, as there is no faulty node to cut out.\n" : "");
}

class Check final : public Tool {
 public:
  Description describe() const override { return {"check", "Find out whether an answer is wrong, and where"}; }

  void declare(Flags& flags) override {
    flags.text("--against", "FILE", against_, "A quantised or converted form, or the original, to compare by layer");
    flags.repeated("--expect", "NAME=VALUE|FILE", expected_, "An output or tensor from elsewhere, or a .npz of them");
    flags.number("--tolerance", 0, 1e9, tolerance_, "The relative error that --against and --expect allow");
    flags.text("--repro", "FILE", repro_, "Where to write the smallest model and input that show a fault");
  }

  Answer run(const Arguments& arguments) override {
    if (tolerance_ >= 0 && against_.empty() && expected_.empty())
      throw UsageError("--tolerance needs --against or --expect");
    ProgressDisplay display(arguments.session.log_severity);
    const Subject subject = read_subject(arguments, display);
    diagnose::CheckOptions options{.repro_path = repro_};
    if (tolerance_ >= 0) options.tolerance = tolerance_;
    std::optional<Subject> other;
    if (!against_.empty()) options.against = &other.emplace(against_, true, SessionOptions());
    for (const std::string& word : expected_) add_expected(subject, word, options.expected);
    const CheckResult result = diagnose::check(subject, options);
    return {to_json(result), as_text(result, !repro_.empty()), result.ok() ? 0 : 1};
  }

 private:
  static void add_expected(const Subject& subject, const std::string& word, std::map<std::string, Value>& all) try {
    for (const auto& [name, value] : read_expected(subject, word)) {
      require(all.emplace(name, value).second, "'{}' is given twice", name);
    }
  } catch (const Error&) {
    rethrow_at("--expect");
  }

  std::string against_;
  std::vector<std::string> expected_;
  double tolerance_ = -1;
  std::string repro_;
};

}  // namespace

void register_check(Tools& tools) { tools.push_back(std::make_shared<Check>()); }

}  // namespace tenspeed::cli
