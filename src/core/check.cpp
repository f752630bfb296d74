#include "core/check.h"

#include <new>

namespace tenspeed {

void rethrow_at(std::string_view place) {
  try {
    throw;
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", place, error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::RuntimeException, "{}: out of memory", place);
  } catch (const std::exception& error) {
    fail(ErrorCode::RuntimeException, "{}: {}", place, error.what());
  }
}

}  // namespace tenspeed
