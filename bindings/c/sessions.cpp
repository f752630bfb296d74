#include <algorithm>

#include "objects.h"

struct OrtModelMetadata {
  tenspeed::ModelMetadata fields;
};

namespace tenspeed::c {
namespace {

SessionOptions engine_options(const OrtEnv& env, const OrtSessionOptions* given) {
  OrtSessionOptions options = given != nullptr ? *given : OrtSessionOptions();
  OrtLogger& logger = options.logger;
  if (logger.severity < 0) logger.severity = env.logger.severity;
  if (logger.id.empty()) logger.id = env.logger.id;
  if (logger.function == nullptr) logger = {logger.severity, logger.id, env.logger.function, env.logger.parameter};
  SessionOptions& engine = options.engine;
  engine.log_severity = logger.severity;
  engine.on_log = [logger](int severity, const std::string& message) { logger.log(severity, message); };
  if (!options.has_own_threads) {
    engine.threads = env.threading.threads;
    if (env.threading.flushes_denormals) engine.config["session.set_denormal_as_zero"] = "1";
  }
  // ONNX Runtime takes a negative number for its default too.
  engine.threads = std::max(engine.threads, 0);
  engine.custom_operators = custom_operators_of(options);
  return engine;
}

template <class Source>
OrtSession* load(const OrtEnv& env, const Source& source, const OrtSessionOptions* options) {
  return new OrtSession{std::make_shared<const Session>(source, engine_options(env, options)), make_background_runs()};
}

std::span<const std::byte> model_bytes(const void* data, size_t size) {
  return array(static_cast<const std::byte*>(data), size);
}

void add_loading(OrtApi& api) {
  using Options = const OrtSessionOptions*;
  set(api.CreateSession, [](const OrtEnv& env, const char* path, Options options, OrtSession*& out) {
    out = load(env, text(path), options);
  });
  set(api.CreateSessionWithPrepackedWeightsContainer,
      [](const OrtEnv& env, const char* path, Options options, auto /*weights*/, OrtSession*& out) {
        out = load(env, text(path), options);
      });
  set(api.CreateSessionFromArray, [](const OrtEnv& env, const void* data, size_t size, Options options,
                                     OrtSession*& out) { out = load(env, model_bytes(data, size), options); });
  set(api.CreateSessionFromArrayWithPrepackedWeightsContainer,
      [](const OrtEnv& env, const void* data, size_t size, Options options, auto /*weights*/, OrtSession*& out) {
        out = load(env, model_bytes(data, size), options);
      });
  set_releases(api.ReleaseSession);
}

const Port& port_at(const std::vector<Port>& ports, size_t index) {
  require(index < ports.size(), "the index must be below {}, got {}", ports.size(), index);
  return ports[index];
}

template <const std::vector<Port>& (Session::*kPorts)() const>
void add_ports(auto& count, auto& name, auto& type) {
  set(count, [](const OrtSession& session, size_t& out) { out = (*session.engine.*kPorts)().size(); });
  set(name, [](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
    out = copy_string(port_at((*session.engine.*kPorts)(), index).name, allocator);
  });
  set(type, [](const OrtSession& session, size_t index, OrtTypeInfo*& out) {
    out = make_type_info(port_at((*session.engine.*kPorts)(), index).type);
  });
}

template <std::string ModelMetadata::*kField>
void set_text_getter(auto& slot) {
  set(slot, [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
    out = copy_string(metadata.fields.*kField, allocator);
  });
}

void add_metadata(OrtApi& api) {
  set(api.SessionGetModelMetadata, [](const OrtSession& session, OrtModelMetadata*& out) {
    out = new OrtModelMetadata{session.engine->metadata()};
  });
  set_text_getter<&ModelMetadata::producer_name>(api.ModelMetadataGetProducerName);
  set_text_getter<&ModelMetadata::graph_name>(api.ModelMetadataGetGraphName);
  set_text_getter<&ModelMetadata::domain>(api.ModelMetadataGetDomain);
  set_text_getter<&ModelMetadata::description>(api.ModelMetadataGetDescription);
  set_text_getter<&ModelMetadata::graph_description>(api.ModelMetadataGetGraphDescription);
  set(api.ModelMetadataGetVersion,
      [](const OrtModelMetadata& metadata, int64_t& out) { out = metadata.fields.version; });
  set(api.ModelMetadataLookupCustomMetadataMap,
      [](const OrtModelMetadata& metadata, OrtAllocator& allocator, const char* key, char*& out) {
        const auto found = metadata.fields.custom.find(text(key));
        out = found != metadata.fields.custom.end() ? copy_string(found->second, allocator) : nullptr;
      });
  set(api.ModelMetadataGetCustomMetadataMapKeys,
      [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& out, int64_t& count) {
        std::vector<std::string> keys;
        for (const auto& [key, value] : metadata.fields.custom) keys.push_back(key);
        out = copy_strings(keys, allocator);
        count = std::ssize(keys);
      });
  set_releases(api.ReleaseModelMetadata);
}

}  // namespace

void add_sessions(OrtApi& api) {
  add_loading(api);
  add_ports<&Session::inputs>(api.SessionGetInputCount, api.SessionGetInputName, api.SessionGetInputTypeInfo);
  add_ports<&Session::outputs>(api.SessionGetOutputCount, api.SessionGetOutputName, api.SessionGetOutputTypeInfo);
  add_ports<&Session::overridable_initializers>(api.SessionGetOverridableInitializerCount,
                                                api.SessionGetOverridableInitializerName,
                                                api.SessionGetOverridableInitializerTypeInfo);
  add_metadata(api);
  const auto all_on_the_cpu = [](auto /*session*/, const OrtMemoryInfo** memories, size_t count) {
    std::ranges::fill(array(memories, count), &cpu_memory());
  };
  set(api.SessionGetMemoryInfoForInputs, all_on_the_cpu);
  set(api.SessionGetMemoryInfoForOutputs, all_on_the_cpu);
  set(api.SessionEndProfiling, [](OrtSession& session, OrtAllocator& allocator, char*& out) {
    out = copy_string(session.engine->end_profiling(), allocator);
  });
  set(api.SessionGetProfilingStartTimeNs,
      [](const OrtSession& session, uint64_t& out) { out = session.engine->profiling_start_time_ns(); });
}

}  // namespace tenspeed::c
