// Takes the place of the model writers in a reduced build.

#include "core/check.h"
#include "formats/onnx.h"
#include "formats/ort.h"

namespace tenspeed {

void write_onnx(const Model& /*model*/, const std::string& path, size_t /*most_bytes*/) {
  fail(ErrorCode::NotImplemented, "{}: saving models is missing from this reduced build", path);
}

void write_ort(const Model& model, const std::string& path) { write_onnx(model, path); }

}  // namespace tenspeed
