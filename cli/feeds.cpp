#include "feeds.h"

#include <unordered_set>

#include "core/check.h"
#include "formats/npy.h"
#include "json_input.h"

namespace tenspeed::cli {
namespace {

std::vector<const Port*> all_inputs(const Session& session) {
  std::vector<const Port*> ports;
  for (const Port& port : session.inputs()) ports.push_back(&port);
  for (const Port& port : session.overridable_initializers()) ports.push_back(&port);
  return ports;
}

std::string list_inputs(const Session& session) {
  std::vector<std::string> inputs;
  for (const Port& port : session.inputs()) inputs.push_back(format("'{}' ({})", port.name, port.type));
  return inputs.empty() ? "the model needs none" : format("the inputs are {}", join(inputs, ", "));
}

const Port& find_input(const Session& session, const std::string& name) {
  for (const Port* port : all_inputs(session)) {
    if (port->name == name) return *port;
  }
  fail(ErrorCode::InvalidArgument, "there is no input '{}'; {}", name, list_inputs(session));
}

Value read_value(const Port& input, const std::string& source) {
  try {
    return source.ends_with(".npy") ? Value(read_npy(source)) : read_json_value(source, input.type);
  } catch (...) {
    rethrow_at(format("input '{}'", input.name));
  }
}

}  // namespace

Assignment split_assignment(const Session& session, const std::string& word) {
  const Port* longest = nullptr;
  for (const Port* port : all_inputs(session)) {
    if (word.starts_with(port->name + "=") && (!longest || port->name.size() > longest->name.size())) longest = port;
  }
  if (longest) return {longest, word.substr(longest->name.size() + 1)};
  const size_t equals = word.find('=');
  require(equals != std::string::npos, "expected NAME=VALUE, got '{}'; {}", word.substr(0, 80), list_inputs(session));
  fail(ErrorCode::InvalidArgument, "there is no input '{}'; {}", word.substr(0, equals), list_inputs(session));
}

std::vector<Feed> read_feeds(const Session& session, const Arguments& arguments) {
  std::vector<Feed> feeds;
  if (!arguments.input_object.empty()) {
    feeds = read_json_feeds(arguments.input_object,
                            [&](const std::string& name) -> const Port& { return find_input(session, name); });
  }
  for (const std::string& word : arguments.inputs) {
    const auto [input, source] = split_assignment(session, word);
    feeds.push_back({input->name, read_value(*input, source)});
  }
  std::unordered_set<std::string_view> names;
  for (const Feed& feed : feeds) require(names.insert(feed.name).second, "input '{}' is given twice", feed.name);
  return feeds;
}

}  // namespace tenspeed::cli
