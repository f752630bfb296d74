#include <algorithm>

#include "commands.h"
#include "core/format.h"
#include "json_output.h"
#include "tenspeed/session.h"

namespace tenspeed::cli {
namespace {

std::string in_other_format(const std::string& path) {
  if (path.ends_with(".ort")) return path.substr(0, path.rfind('.')) + ".onnx";
  return (path.ends_with(".onnx") ? path.substr(0, path.rfind('.')) : path) + ".ort";
}

}  // namespace

Answer convert(const Arguments& arguments) {
  SessionOptions options = arguments.session;
  std::string& path = options.optimized_model_path;
  if (path.empty()) path = in_other_format(arguments.model);
  options.level = std::min(options.level, OptimizationLevel::Basic);
  const Session session(arguments.model, options);
  return {json_object({{"file", json_string(path)}}), format("Wrote {}\n", path)};
}

}  // namespace tenspeed::cli
