#pragma once

#include <stdexcept>
#include <string>

namespace tenspeed {

/// The kinds of failure, named as ONNX Runtime names them.
enum class ErrorCode {
  Fail,
  InvalidArgument,
  NoSuchFile,
  InvalidProtobuf,
  InvalidGraph,
  NotImplemented,
  RuntimeException,
  EPFail,
};

/// What the library throws. The message says where, what was expected and what came.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tenspeed
