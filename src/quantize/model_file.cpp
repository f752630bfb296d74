#include "quantize/model_file.h"

#include <algorithm>

#include "core/check.h"
#include "core/output_file.h"
#include "formats/onnx.h"
#include "ops/infer_graph.h"

namespace tenspeed::quantize {
namespace {

/// Old exporters list every weight as an input. A lone number is more likely a setting, such as a threshold.
void freeze_weights(Model& model) {
  Graph& graph = *model.graph;
  for (size_t i = model.inputs.size(); i-- > 0;) {
    const ConstantPtr& weights = model.defaults[i];
    if (!weights || !is_floating(weights->dtype()) || weights->size() <= 1) continue;
    graph.replace_uses(graph.inputs()[i], graph.add_constant(model.inputs[i].name, weights));
    graph.erase_graph_input(i);
    model.inputs.erase(model.inputs.begin() + static_cast<ptrdiff_t>(i));
    model.defaults.erase(model.defaults.begin() + static_cast<ptrdiff_t>(i));
  }
}

bool is_at(const FileStatus& file, const std::string& path) {
  const std::optional<FileStatus> other = status_of(path);
  return other && other->device == file.device && other->inode == file.inode;
}

}  // namespace

ModelFile::ModelFile(const ModelSource& source) try : model(read_onnx(source)) {
  freeze_weights(model);
  validate(*model.graph);
  infer_types(*model.graph);
  source_files_.push_back(source.file ? source.file->status() : FileStatus{.size = source.bytes.size()});
  for (const std::string& location : source.external_data.locations()) {
    source_files_.push_back(source.external_data.open(location)->status());
  }
} catch (...) {
  rethrow_at(source.origin);
}

uint64_t ModelFile::source_bytes() const {
  uint64_t bytes = 0;
  for (const FileStatus& file : source_files_) bytes += file.size;
  return bytes;
}

void ModelFile::prepare_to_save(const std::string& path) const {
  for (const std::string& target : {path, path + ".data"}) {
    const bool is_needed = std::ranges::any_of(source_files_, [&](const auto& file) { return is_at(file, target); });
    require(!is_needed || is_at(source_files_[0], path), "{}: expected a path to write to, got a file that {} needs",
            target, model.origin);
  }
  const OutputFile trial(path);
  const std::string folder = path.find('/') == std::string::npos ? "./" : path.substr(0, path.rfind('/') + 1);
  for (const std::string& name : files_in(folder)) OutputFile::remove_if_abandoned(folder, name);
}

uint64_t ModelFile::save(const std::string& path, bool external_data, const Job& job) const {
  prepare_to_save(path);
  const std::string data_path = path + ".data";
  const std::optional<FileStatus> old_data = status_of(data_path);
  job.progress("Writing", 0, 1);
  write_onnx(model, path, external_data ? 0 : kProtobufLimit);
  job.progress("Writing", 1, 1);
  const std::optional<FileStatus> data = status_of(data_path);
  return status_of(path).value_or(FileStatus()).size + (data && data != old_data ? data->size : 0);
}

}  // namespace tenspeed::quantize
