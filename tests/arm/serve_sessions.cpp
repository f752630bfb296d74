// Loads and runs models for a test in another process, which may be of another architecture. `emulated.py` is the
// other end: both exchange 64-bit numbers, and texts and values that are made of them.

#include <iostream>
#include <optional>
#include <set>

#include "tenspeed/session.h"

namespace tenspeed {
namespace {

enum Request : uint8_t { kLoad = 1, kRun };

void read_bytes(void* target, size_t count) {
  std::cin.read(static_cast<char*>(target), static_cast<std::streamsize>(count));
}

/// Zero at the end of the input.
int64_t read_number() {
  int64_t number = 0;
  read_bytes(&number, sizeof number);
  return number;
}

std::string read_text() {
  std::string text(read_number(), '\0');
  read_bytes(text.data(), text.size());
  return text;
}

Value read_value() {
  const auto kind = static_cast<ValueKind>(read_number());
  if (kind == ValueKind::None) return {};
  const auto dtype = static_cast<DType>(read_number());
  if (kind == ValueKind::Sequence) {
    std::vector<Value> items(read_number());
    for (Value& item : items) item = read_value();
    return Value::sequence(dtype, std::move(items));
  }
  Shape shape;
  for (int64_t rank = read_number(); rank > 0; --rank) shape.push_back(read_number());
  Tensor tensor(dtype, shape);
  if (dtype == DType::String) {
    for (std::string& text : tensor.span<std::string>()) text = read_text();
  } else {
    read_bytes(tensor.raw(), tensor.byte_size());
  }
  return tensor;
}

template <class Number>
void write_number(Number number) {
  const auto wide = static_cast<int64_t>(number);
  std::cout.write(reinterpret_cast<const char*>(&wide), sizeof wide);
}

void write_text(std::string_view text) {
  write_number(text.size());
  std::cout << text;
}

void write_value(const Value& value) {
  write_number(value.kind());
  if (value.is_none()) return;
  write_number(value.dtype());
  if (!value.is_tensor()) {
    write_number(value.items().size());
    for (const Value& item : value.items()) write_value(item);
    return;
  }
  const Tensor& tensor = value.tensor();
  write_number(tensor.rank());
  for (const int64_t size : tensor.shape()) write_number(size);
  if (tensor.dtype() == DType::String) {
    for (const std::string& text : tensor.span<std::string>()) write_text(text);
  } else {
    std::cout << std::string_view(static_cast<const char*>(tensor.raw()), tensor.byte_size());
  }
}

/// Each answer starts with the text of the error, if any.
class Server {
 public:
  void load() {
    const std::string path = read_text();
    SessionOptions options;
    options.level = static_cast<OptimizationLevel>(read_number());
    for (int64_t entries = read_number(); entries > 0; --entries) {
      const std::string key = read_text();
      options.config[key] = read_text();
    }
    const Report& report = session_.emplace(path, options).report();
    write_text("");
    write_text(report.instruction_set);
    write_text(report.precision);
    write_number(report.nodes.size());
    for (const Report::Node& node : report.nodes) write_text(node.kernel);
  }

  void run() {
    std::set<std::string> names;
    std::vector<Feed> feeds(read_number());
    for (Feed& feed : feeds) feed = {*names.insert(read_text()).first, read_value()};
    const std::vector<Value> results = session_.value().run(feeds);
    write_text("");
    write_number(results.size());
    for (const Value& result : results) write_value(result);
  }

 private:
  std::optional<Session> session_;
};

}  // namespace
}  // namespace tenspeed

int main() {
  tenspeed::Server server;
  while (const int64_t request = tenspeed::read_number()) {
    try {
      request == tenspeed::kLoad ? server.load() : server.run();
    } catch (const std::exception& error) {
      tenspeed::write_text(error.what());
    }
    std::cout.flush();
  }
}
