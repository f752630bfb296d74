#pragma once

#include <memory>
#include <string_view>

#include "core/mapped_file.h"
#include "formats/onnx/external_data.h"
#include "graph/constant.h"

namespace tenspeed::onnx {

/// Turns a model's tensors into constants. Large ones are views of the bytes that they came in.
class TensorReader {
 public:
  /// `model_file` is null for a model that is given as bytes.
  TensorReader(std::shared_ptr<const MappedFile> model_file, ExternalData external_data)
      : model_file_(std::move(model_file)), external_data_(std::move(external_data)) {}

  /// Reads a TensorProto.
  ConstantPtr read(std::string_view message);
  /// Reads only the type and shape of a TensorProto, which the replacement must have.
  static ConstantPtr replace(std::string_view message, const Tensor& replacement);
  /// Reads a SparseTensorProto, and makes it dense.
  ConstantPtr read_sparse(std::string_view message);

 private:
  std::shared_ptr<const MappedFile> model_file_;
  ExternalData external_data_;
  int64_t densified_bytes_ = 0;
};

}  // namespace tenspeed::onnx
