#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tenspeed/options.h"

namespace tenspeed::cli {

enum class Command { Help, Version, Info, Run, Optimize, Convert, Quantize, Bench, ListCache, ClearCache, Tool };

class Tool;

struct QuantizeArguments {
  std::optional<std::string> output;
  std::optional<std::string> data;
  std::optional<double> max_error;
  std::string method = "auto";
  std::optional<std::string> calibration;
  std::optional<int64_t> block_size;
  std::vector<std::string> excluded;
  bool keep_io_types = false;
  bool external_data = false;
};

struct Arguments {
  Command command = Command::Help;
  std::shared_ptr<Tool> tool;
  std::string help;
  std::string format = "auto";
  std::string model;
  SessionOptions session;

  bool report = false;
  std::vector<std::string> inputs;  ///< NAME=VALUE
  std::string input_object;
  std::vector<std::string> outputs;
  std::string output_folder;
  std::vector<std::string> shapes;  ///< NAME=1x128
  int64_t runs = 0;                 ///< 0: as many as fit in `seconds`
  double seconds = 2;
  int64_t warmup = 2;
  bool steps = false;
  QuantizeArguments quantize;
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws UsageError. What was understood until then is in `arguments`, and says how to print the error.
void parse_arguments(int count, const char* const* words, Arguments& arguments);

}  // namespace tenspeed::cli
