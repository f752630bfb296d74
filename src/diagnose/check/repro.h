#pragma once

#include "diagnose/check/example.h"

namespace tenspeed::diagnose {

/// Writes the example as one ONNX file, whose inputs have their values as defaults.
void write_repro(Example example, const std::string& description, const std::string& path);

}  // namespace tenspeed::diagnose
