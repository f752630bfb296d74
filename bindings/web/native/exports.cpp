// What src/engine.ts calls. A request and its reply are JSON; a null reply means that `web_error` has the reason.

#include <emscripten.h>
#include <malloc.h>

#include <cstdio>
#include <cstring>
#include <map>

#include "core/check.h"
#include "tenspeed/session.h"
#include "values.h"

namespace tenspeed::web {
namespace {

struct State {
  std::map<int, Session> sessions;
  std::string reply;
  std::vector<Value> outputs;  ///< that the reply points into
};

State& state() {
  static State all;
  return all;
}

// A failure can be told even when no memory is left.
char error_message[4096];
ErrorCode error_code = ErrorCode::Fail;

/// A long message loses its middle, since its end has the cause.
const char* failure(ErrorCode code, const char* message) {
  error_code = code;
  constexpr int kPart = sizeof error_message / 2 - 8;
  const size_t length = std::strlen(message);
  if (length < sizeof error_message) {
    std::memcpy(error_message, message, length + 1);
  } else {
    std::snprintf(error_message, sizeof error_message, "%.*s ... %s", kPart, message, message + length - kPart);
  }
  return nullptr;
}

const char* answer(const char* request, Json (*handle)(const Json&)) try {
  state().reply = handle(Json::parse(request)).dump(-1, ' ', false, Json::error_handler_t::replace);
  return state().reply.c_str();
} catch (const Error& error) {
  return failure(error.code(), error.what());
} catch (const std::bad_alloc&) {
  return failure(ErrorCode::RuntimeException, "out of memory");
} catch (const std::exception& error) {
  return failure(ErrorCode::Fail, error.what());
}

SessionOptions options_of(const Json& given) {
  SessionOptions options;
  given.at("level").get_to(options.level);
  given.at("threads").get_to(options.threads);
  given.at("logSeverity").get_to(options.log_severity);
  given.at("config").get_to(options.config);
  given.at("dimensions").get_to(options.dimensions_by_name);
  for (const Json& name : given.at("providers")) options.providers.push_back({name});
  return options;
}

Json describe_all(const std::vector<Port>& ports) {
  Json described = Json::array();
  for (const Port& port : ports) described.push_back(describe(port));
  return described;
}

Json load(const Json& request) {
  SessionOptions options = options_of(request.at("options"));
  for (const Json& file : request.at("externalData")) {
    options.external_files[file.at("path")] = bytes_of(file.at("block"));
  }
  Session session(std::as_bytes(std::span(bytes_of(request.at("model")))), options);
  Json reply{{"inputs", describe_all(session.inputs())},
             {"outputs", describe_all(session.outputs())},
             {"report", to_json(session.report())}};
  state().sessions.emplace(request.at("session"), std::move(session));
  return reply;
}

Json run(const Json& request) {
  std::vector<Feed> feeds;
  for (const Json& feed : request.at("feeds")) {
    const auto& name = feed.at("name").get_ref<const std::string&>();
    try {
      feeds.push_back({name, tensor_of(feed)});
    } catch (...) {
      rethrow_at(tenspeed::format("input '{}'", name));
    }
  }
  std::vector<std::string_view> names;
  for (const Json& name : request.at("outputs")) names.emplace_back(name.get_ref<const std::string&>());
  state().outputs = state().sessions.at(request.at("session")).run(feeds, names);
  Json reply = Json::array();
  for (const Value& output : state().outputs) reply.push_back(describe(output));
  return reply;
}

}  // namespace

extern "C" {

EMSCRIPTEN_KEEPALIVE const char* web_load(const char* request) { return answer(request, load); }
EMSCRIPTEN_KEEPALIVE const char* web_run(const char* request) { return answer(request, run); }
EMSCRIPTEN_KEEPALIVE void web_release(int session) { state().sessions.erase(session); }

EMSCRIPTEN_KEEPALIVE void web_forget_reply() {
  std::string().swap(state().reply);
  state().outputs.clear();
}

EMSCRIPTEN_KEEPALIVE const char* web_error() { return error_message; }
EMSCRIPTEN_KEEPALIVE int web_error_code() { return static_cast<int>(error_code); }
EMSCRIPTEN_KEEPALIVE size_t web_bytes_in_use() { return mallinfo().uordblks; }

}  // extern "C"

}  // namespace tenspeed::web
