// libFuzzer's target for the readers. The first bytes tell the formats apart, so the corpus is of ordinary files.

#include <string>

#include "formats/npy.h"
#include "formats/npz.h"
#include "json_input.h"
#include "watchdog.h"

using namespace tenspeed;

namespace {

DeclaredType holding(DeclaredType::Kind kind, const DeclaredType& element, DType key = DType::Undefined) {
  return {.kind = kind, .dtype = key, .element = std::make_shared<DeclaredType>(element)};
}

/// An input is named by a letter for its kind, and then its element type, such as "s:float32" for a sequence.
Port port_named(const std::string& name) {
  using enum DeclaredType::Kind;
  const DType dtype = dtype_from_name(name.substr(name.find(':') + 1)).value_or(DType::Undefined);
  const DeclaredType tensor{.kind = Tensor, .dtype = dtype};
  if (name.starts_with('s')) return {name, holding(Sequence, tensor)};
  if (name.starts_with('o')) return {name, holding(Optional, holding(Sequence, tensor))};
  if (name.starts_with('m')) return {name, holding(Map, tensor, DType::Int64)};
  if (name.starts_with('z')) return {name, holding(Sequence, holding(Map, tensor, DType::String))};
  return {name, tensor};
}

void read_json(const std::string& text) {
  if (text.ends_with(".json")) return;  // it would be taken for a path
  Port port;
  cli::read_json_feeds(text, [&](const std::string& name) -> const Port& { return port = port_named(name); });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const fuzz::Watchdog watchdog;
  try {
    if (bytes.starts_with('\x93')) {
      decode_npy(bytes);
    } else if (bytes.starts_with("PK")) {
      decode_npz(bytes);
    } else if (bytes.starts_with('{')) {
      read_json(std::string(bytes));
    } else {
      const SessionOptions options{.threads = 1,
                                   .log_severity = 4,
                                   .config = {{"session.model_external_initializers_file_folder_path", DATA_FOLDER}}};
      const Session session(std::as_bytes(std::span(bytes)), options);
    }
  } catch (const Error&) {
    // Any other exception is a finding.
  }
  return 0;
}
