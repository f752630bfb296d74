#include "commands.h"
#include "core/format.h"
#include "json_output.h"
#include "table.h"
#include "tenspeed/session.h"

namespace tenspeed::cli {

Answer optimize(const Arguments& arguments) {
  const std::string& path = arguments.session.optimized_model_path;
  if (path.empty()) throw UsageError("the path of the output is empty");
  const Session session(arguments.model, arguments.session);

  Table table("lr", {"Pass", "Rewrites"});
  std::vector<std::string> passes;
  for (const Report::Pass& pass : session.report().passes) {
    const std::string rewrites = std::to_string(pass.rewrites);
    passes.push_back(json_object({{"name", json_string(pass.name)}, {"rewrites", rewrites}}));
    if (pass.rewrites > 0) table.add({pass.name, rewrites});
  }
  return {json_object({{"file", json_string(path)}, {"passes", json_array(passes)}}),
          format("{}Wrote {}\n", table.text(), path)};
}

}  // namespace tenspeed::cli
