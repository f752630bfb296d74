#pragma once

// What a custom operator's kernel sees of its node and of a run.

#include <optional>

#include "graph/operation.h"
#include "objects.h"

struct OrtKernelInfo {
  struct Port {
    std::string name;
    tenspeed::DType dtype = tenspeed::DType::Undefined;
    std::optional<OrtValue> constant;
  };

  std::string node_name;
  tenspeed::Operation operation;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  OrtLogger logger;
  std::map<std::string, std::string> config;
  int threads = 1;
};

struct OrtKernelContext {
  const OrtKernelInfo& info;
  std::vector<std::optional<OrtValue>> inputs;
  std::vector<OrtValue> outputs;
  tenspeed::DType generic_type = tenspeed::DType::Undefined;  ///< for the outputs that declare none
};
