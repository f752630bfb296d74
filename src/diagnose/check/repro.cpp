#include "diagnose/check/repro.h"

#include "diagnose/check/cut.h"
#include "formats/onnx.h"

namespace tenspeed::diagnose {

void write_repro(Example example, const std::string& description, const std::string& path) {
  const Values outputs = run_plain(copy_example(example));
  Model& model = example.model;
  for (size_t i = 0; i < outputs.size(); ++i) model.outputs[i].type = declaration_of(outputs[i]);
  for (size_t i = 0; i < example.inputs.size(); ++i) {
    const Value& input = example.inputs[i];
    model.defaults[i] = input.is_tensor() ? std::make_shared<const Constant>(input.tensor()) : nullptr;
  }
  model.metadata.producer_name = "tenspeed check";
  model.metadata.description = description;
  write_onnx(model, path);
}

}  // namespace tenspeed::diagnose
