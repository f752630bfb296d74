#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/subject.h"

namespace tenspeed::diagnose {

struct CheckOptions {
  /// A quantised or converted form of the model, or its original. Its inputs are not used.
  const Subject* against = nullptr;
  /// Outputs, or tensors of the main graph, as another framework gave them.
  std::map<std::string, Value> expected = {};
  /// The relative error that `against` and `expected` may show; by default it follows from the precision.
  std::optional<double> tolerance = {};
  /// Where to write the smallest model that shows the first finding; empty for nowhere.
  std::string repro_path = {};
};

/// docs/diagnosing.md describes the fields. An error is the length of the difference over that of the right answer.
struct CheckResult {
  struct Input {
    std::string name;
    std::string type;
    bool made_up = false;
  };
  struct Run {
    std::string level;
    std::string precision;
    std::string provider;
    std::string verdict = {};  ///< "agrees", "drifts", "wrong", "fails" or "skipped"
    double error = 0;
    double tolerance = 0;
    std::string note = {};
  };
  struct Finding {
    std::string kind;
    bool fails = true;  ///< else it is only worth knowing
    std::string message = {};
    std::string node = {};
    std::string op = {};
    std::vector<std::string> nodes = {};  ///< the fewest that show it
    std::string within = {};
    std::string level = {};
    std::string precision = {};
    std::string provider = {};
    std::string pass_name = {};
    std::string kernel = {};
    double error = 0;
    std::string option = {};  ///< the command's flags that avoid it
  };
  struct Expectation {
    std::string name;
    std::string verdict;
    double error = 0;
    double tolerance = 0;
  };
  struct Layer {
    std::string name;  ///< of its result
    std::string node;
    std::string op;
    double error = 0;
    double own_error = 0;  ///< when it is fed the original's values
  };
  struct Comparison {
    std::string original;
    std::string converted;
    double error = 0;
    double tolerance = 0;
    std::vector<Layer> layers = {};
  };

  std::vector<Input> inputs;
  std::vector<Run> runs;
  std::vector<Expectation> expected;
  std::optional<Comparison> against;
  std::vector<Finding> findings;
  std::string repro;  ///< the path, if a file was written

  bool ok() const;
};

/// The type to read an expected value in: that of the output of that name, or else a float32 tensor.
Port port_to_expect(const Subject& subject, const std::string& name);

/// Compares the plain kernels' answer with that at each level, precision and provider. Throws if an option is bad, or
/// if the plain kernels cannot run the model.
CheckResult check(const Subject& subject, const CheckOptions& options);

/// An object with the fields above and "ok". An infinite error is the string "Infinity".
std::string to_json(const CheckResult& result);

}  // namespace tenspeed::diagnose
