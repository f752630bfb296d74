#include <memory>

#include "boundary.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace tenspeed::c {
namespace {

constexpr std::pair<ErrorCode, OrtErrorCode> kCodes[] = {
    {ErrorCode::Fail, ORT_FAIL},
    {ErrorCode::InvalidArgument, ORT_INVALID_ARGUMENT},
    {ErrorCode::NoSuchFile, ORT_NO_SUCHFILE},
    {ErrorCode::InvalidProtobuf, ORT_INVALID_PROTOBUF},
    {ErrorCode::InvalidGraph, ORT_INVALID_GRAPH},
    {ErrorCode::NotImplemented, ORT_NOT_IMPLEMENTED},
    {ErrorCode::RuntimeException, ORT_RUNTIME_EXCEPTION},
    {ErrorCode::EPFail, ORT_EP_FAIL},
};

/// Null would mean success, so there must be a status even where there is no memory for one.
OrtStatus out_of_memory{ORT_FAIL, "out of memory"};

void release(OrtStatus* status) {
  if (status != &out_of_memory) delete status;
}

}  // namespace

OrtStatus* make_status(OrtErrorCode code, std::string_view message) noexcept {
  try {
    return new OrtStatus{code, std::string(message)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

OrtStatus* status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    for (const auto& [ours, theirs] : kCodes) {
      if (ours == error.code()) return make_status(theirs, error.what());
    }
    return make_status(ORT_FAIL, error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return make_status(ORT_RUNTIME_EXCEPTION, error.what());
  } catch (...) {
    return make_status(ORT_FAIL, "an exception of an unknown type");
  }
}

void throw_if_failed(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, release);
  if (status == nullptr || status->code == ORT_OK) return;
  for (const auto& [ours, theirs] : kCodes) {
    if (theirs == status->code) throw Error(ours, status->message);
  }
  throw Error(ErrorCode::Fail, status->message);
}

void add_statuses(OrtApi& api) {
  api.CreateStatus = [](OrtErrorCode code, const char* message) { return make_status(code, message ? message : ""); };
  api.GetErrorCode = [](const OrtStatus* status) { return status != nullptr ? status->code : ORT_OK; };
  api.GetErrorMessage = [](const OrtStatus* status) { return status != nullptr ? status->message.c_str() : ""; };
  api.ReleaseStatus = release;
}

}  // namespace tenspeed::c
