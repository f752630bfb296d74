#include <cctype>
#include <filesystem>
#include <unordered_map>

#include "commands.h"
#include "core/check.h"
#include "feeds.h"
#include "formats/npy.h"
#include "json_output.h"

namespace tenspeed::cli {
namespace {

/// Turns outputs into JSON. With a folder, the elements of tensors go to files there.
class OutputWriter {
 public:
  explicit OutputWriter(const std::string& folder) : folder_(folder) {
    std::error_code error;
    if (!folder.empty()) std::filesystem::create_directories(folder_, error);
    if (error) fail(ErrorCode::Fail, "cannot make the folder '{}': {}", folder, error.message());
  }

  std::string write(std::string_view name, const Value& value) {
    switch (value.kind()) {
      case ValueKind::Tensor:
        return write_tensor(name, value.tensor());
      case ValueKind::Sequence: {
        std::vector<std::string> items;
        for (const Value& item : value.items()) items.push_back(write(format("{}_{}", name, items.size()), item));
        return json_array(items);
      }
      case ValueKind::Map:
        return json_map(value.map_keys(), value.map_values());
      case ValueKind::None:
        break;
    }
    return "null";
  }

 private:
  std::string write_tensor(std::string_view name, const Tensor& tensor) {
    JsonFields fields = json_type_fields(tensor);
    if (folder_.empty()) {
      fields.emplace_back("data", json_data(tensor));
    } else {
      const std::string path = (folder_ / new_file_name(name)).string();
      write_npy(tensor, path);
      fields.emplace_back("file", json_string(path));
    }
    return json_object(fields);
  }

  // A name comes from the model, so it may be anything, such as "../x". Some file systems ignore case.
  std::string new_file_name(std::string_view name) {
    std::string stem;
    std::string lowered;
    for (const unsigned char byte : name.substr(0, 100)) {
      const bool is_safe = std::isalnum(byte) != 0 || (!stem.empty() && (byte == '.' || byte == '-'));
      stem += is_safe ? static_cast<char>(byte) : '_';
      lowered += static_cast<char>(std::tolower(stem.back()));
    }
    const int64_t count = ++stem_counts_[lowered];
    return count == 1 ? stem + ".npy" : format("{}+{}.npy", stem, count);
  }

  std::filesystem::path folder_;
  std::unordered_map<std::string, int64_t> stem_counts_;
};

}  // namespace

Answer run(const Arguments& arguments) {
  const Session session(arguments.model, arguments.session);
  std::vector<std::string_view> names(arguments.outputs.begin(), arguments.outputs.end());
  if (names.empty()) {
    for (const Port& output : session.outputs()) names.push_back(output.name);
  }
  const std::vector<Value> values = session.run(read_feeds(session, arguments), names);

  OutputWriter writer(arguments.output_folder);
  JsonFields outputs;
  for (size_t i = 0; i < names.size(); ++i) {
    try {
      outputs.emplace_back(names[i], writer.write(names[i], values[i]));
    } catch (...) {
      rethrow_at(format("output '{}'", names[i]));
    }
  }
  return {json_object({{"outputs", json_object(outputs)}})};
}

}  // namespace tenspeed::cli
