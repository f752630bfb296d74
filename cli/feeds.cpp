#include "feeds.h"

#include <charconv>
#include <unordered_set>

#include "core/check.h"
#include "formats/npy.h"
#include "json_input.h"

namespace tenspeed::cli {
namespace {

struct Ports {
  const std::vector<Port>& required;
  const std::vector<Port>& overridable;

  const Port& find(std::string_view name) const { return diagnose::find_input(required, overridable, name); }
};

struct Assignment {
  const Port& input;
  std::string value;
};

// Splits NAME=VALUE after the longest name of an input that fits, since both sides may hold '='.
Assignment split_assignment(const Ports& ports, const std::string& word) {
  const Port* longest = nullptr;
  for (const std::vector<Port>* list : {&ports.required, &ports.overridable}) {
    for (const Port& port : *list) {
      if (word.starts_with(port.name + "=") && (!longest || port.name.size() > longest->name.size())) longest = &port;
    }
  }
  if (longest) return {*longest, word.substr(longest->name.size() + 1)};
  const size_t equals = word.find('=');
  const std::string known = diagnose::list_inputs(ports.required);
  require(equals != std::string::npos, "expected NAME=VALUE, got '{}'; {}", word.substr(0, 80), known);
  fail(ErrorCode::InvalidArgument, "there is no input '{}'; {}", word.substr(0, equals), known);
}

Value read_value(const Port& input, const std::string& source) {
  try {
    return source.ends_with(".npy") ? Value(read_npy(source)) : read_json_value(source, input.type);
  } catch (...) {
    rethrow_at(format("input '{}'", input.name));
  }
}

std::vector<Feed> read_feeds(const Ports& ports, const Arguments& arguments) {
  std::vector<Feed> feeds;
  if (!arguments.input_object.empty()) {
    feeds = read_json_feeds(arguments.input_object,
                            [&](const std::string& name) -> const Port& { return ports.find(name); });
  }
  for (const std::string& word : arguments.inputs) {
    const auto [input, source] = split_assignment(ports, word);
    feeds.push_back({input.name, read_value(input, source)});
  }
  std::unordered_set<std::string_view> names;
  for (const Feed& feed : feeds) require(names.insert(feed.name).second, "input '{}' is given twice", feed.name);
  return feeds;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view digits = text.substr(start, text.find('x', start) - start);
    int64_t size = -1;
    const bool is_whole = std::from_chars(digits.begin(), digits.end(), size).ptr == digits.end();
    require(is_whole && size >= 0, "a shape must be like 1x3x224x224, got '{}'", text);
    shape.push_back(size);
    start += digits.size() + 1;
  }
  return shape;
}

diagnose::InputShapes read_shapes(const Ports& ports, const std::vector<std::string>& words) {
  diagnose::InputShapes shapes;
  for (const std::string& word : words) {
    const auto [input, text] = split_assignment(ports, word);
    require(shapes.emplace(input.name, parse_shape(text)).second, "input '{}' is given twice", input.name);
  }
  return shapes;
}

diagnose::Inputs by_name(const std::vector<Feed>& feeds) {
  diagnose::Inputs inputs;
  for (const Feed& feed : feeds) inputs.emplace(feed.name, feed.value);
  return inputs;
}

}  // namespace

std::vector<Feed> read_feeds(const Session& session, const Arguments& arguments) {
  return read_feeds(Ports{session.inputs(), session.overridable_initializers()}, arguments);
}

void make_up_feeds(const Session& session, const std::vector<std::string>& shapes, std::vector<Feed>& feeds) {
  const Ports ports{session.inputs(), session.overridable_initializers()};
  const diagnose::Inputs inputs =
      diagnose::make_up_inputs(ports.required, ports.overridable, by_name(feeds), read_shapes(ports, shapes));
  feeds.clear();
  for (const auto& [name, value] : inputs) feeds.push_back({ports.find(name).name, value});
}

diagnose::Subject read_subject(const Arguments& arguments, ProgressDisplay& display) {
  diagnose::Subject subject(arguments.model, true, arguments.session);
  const Ports ports{subject.required_inputs(), subject.overridable_initializers()};
  subject.set_inputs(by_name(read_feeds(ports, arguments)), read_shapes(ports, arguments.shapes));
  subject.progress = [&display](std::string_view task, int64_t done, int64_t total) {
    display.show(task, done, total);
  };
  return subject;
}

}  // namespace tenspeed::cli
