#pragma once

#include <memory>
#include <string>
#include <vector>

#include "commands.h"

namespace tenspeed::cli {

/// Declares a command's own flags. A name without dashes is a required positional argument.
class Flags {
 public:
  virtual ~Flags() = default;

  virtual void text(const std::string& name, const std::string& type, std::string& value, const std::string& help) = 0;
  virtual void repeated(const std::string& name, const std::string& type, std::vector<std::string>& values,
                        const std::string& help) = 0;
  virtual void choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
                      const std::string& help) = 0;
  virtual void integer(const std::string& name, int64_t least, int64_t most, int64_t& value,
                       const std::string& help) = 0;
  virtual void number(const std::string& name, double least, double most, double& value, const std::string& help) = 0;
  virtual void toggle(const std::string& name, bool& value, const std::string& help) = 0;
};

/// A command that is all in one file: cli/tools/NAME.cpp defines `void register_NAME(Tools&)`, and the build finds it.
class Tool {
 public:
  struct Description {
    std::string name;
    std::string help;
    /// Whether it takes a model, the session's flags, and --input, --inputs and --shape.
    bool runs_model = true;
  };

  virtual ~Tool() = default;

  virtual Description describe() const = 0;
  virtual void declare(Flags& flags) = 0;
  virtual Answer run(const Arguments& arguments) = 0;
};

using Tools = std::vector<std::shared_ptr<Tool>>;

void register_all_tools(Tools& tools);

}  // namespace tenspeed::cli
