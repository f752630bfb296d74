#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenspeed/dtype.h"

namespace tenspeed {

/// A declared dimension: a size, a name, or neither.
struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;
};

/// A type as the model declares it.
struct DeclaredType {
  enum class Kind { Unknown, Tensor, Sequence, Map, Optional };

  Kind kind = Kind::Unknown;
  DType dtype = DType::Undefined;                 ///< of a tensor's elements, or of a map's keys
  std::optional<std::vector<DeclaredDim>> shape;  ///< absent where the rank is not declared
  std::shared_ptr<const DeclaredType> element;    ///< what a sequence, map or optional holds
};

/// ONNX's spelling, such as "tensor(float)" or "seq(map(int64,tensor(float)))".
std::string onnx_name(const DeclaredType& type);
/// For people, such as "float32 [batch,3,?,?]".
std::string to_string(const DeclaredType& type);

/// An input or output of a model.
struct Port {
  std::string name;
  DeclaredType type;
};

struct ModelMetadata {
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;  ///< by domain; the standard domain is ""
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> custom;
};

}  // namespace tenspeed
