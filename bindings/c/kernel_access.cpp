#include "kernel_access.h"

#include <algorithm>

#include "core/thread_pool.h"

namespace tenspeed::c {
namespace {

using Info = const OrtKernelInfo&;
using Context = const OrtKernelContext&;

/// A missing list is an error here, where the engine takes it as empty.
const Operation& having(Info info, std::string_view attribute) {
  if (!info.operation.has(attribute)) fail(ErrorCode::Fail, "there is no attribute '{}'", attribute);
  return info.operation;
}

void add_attributes(OrtApi& api) {
  using Name = std::string_view;
  set(api.KernelInfoGetAttribute_float,
      [](Info info, Name name, float& out) { out = having(info, name).get_float(name); });
  set(api.KernelInfoGetAttribute_int64,
      [](Info info, Name name, int64_t& out) { out = having(info, name).get_int(name); });
  set(api.KernelInfoGetAttribute_string, [](Info info, Name name, char* buffer, size_t& size) {
    copy_out(std::string(having(info, name).get_string(name)), buffer, size);
  });
  set(api.KernelInfoGetAttribute_tensor, [](Info info, Name name, auto /*allocator*/, OrtValue*& out) {
    out = new OrtValue{having(info, name).get_tensor(name).clone()};
  });
  set(api.KernelInfoGetAttributeArray_float, [](Info info, Name name, float* buffer, size_t& count) {
    copy_out(having(info, name).get_floats(name), buffer, count);
  });
  set(api.KernelInfoGetAttributeArray_int64, [](Info info, Name name, int64_t* buffer, size_t& count) {
    copy_out(having(info, name).get_ints(name), buffer, count);
  });
  set(api.KernelInfoGetAttributeArray_string,
      [](Info info, Name name, OrtAllocator* allocator, char*** out, size_t& count) {
        const std::span<const std::string> strings = having(info, name).get_strings(name);
        count = strings.size();
        if (out != nullptr) *out = copy_strings(strings, not_null(allocator));
      });
}

const OrtKernelInfo::Port& port_at(const std::vector<OrtKernelInfo::Port>& ports, size_t index) {
  require(index < ports.size(), "the index must be below {}, got {}", ports.size(), index);
  return ports[index];
}

template <std::vector<OrtKernelInfo::Port> OrtKernelInfo::*kPorts>
void add_ports(auto& count, auto& name, auto& type) {
  set(count, [](Info info, size_t& out) { out = (info.*kPorts).size(); });
  set(name, [](Info info, size_t index, char* buffer, size_t& size) {
    copy_out(port_at(info.*kPorts, index).name, buffer, size);
  });
  set(type, [](Info info, size_t index, OrtTypeInfo*& out) {
    out = make_type_info({DeclaredType::Kind::Tensor, port_at(info.*kPorts, index).dtype});
  });
}

void add_node(OrtApi& api) {
  add_ports<&OrtKernelInfo::inputs>(api.KernelInfo_GetInputCount, api.KernelInfo_GetInputName,
                                    api.KernelInfo_GetInputTypeInfo);
  add_ports<&OrtKernelInfo::outputs>(api.KernelInfo_GetOutputCount, api.KernelInfo_GetOutputName,
                                     api.KernelInfo_GetOutputTypeInfo);
  set(api.KernelInfo_GetNodeName,
      [](Info info, char* buffer, size_t& size) { copy_out(info.node_name, buffer, size); });
  set(api.KernelInfo_GetOperatorDomain,
      [](Info info, char* buffer, size_t& size) { copy_out(info.operation.domain, buffer, size); });
  set(api.KernelInfo_GetOperatorType,
      [](Info info, char* buffer, size_t& size) { copy_out(info.operation.type, buffer, size); });
  set(api.KernelInfo_GetConfigEntries,
      [](Info info, OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs(info.config); });
  set(api.KernelInfo_GetLogger, [](Info info, const OrtLogger*& out) { out = &info.logger; });
  set(api.KernelInfoGetConstantInput_tensor, [](Info info, size_t index, int& is_constant, const OrtValue*& out) {
    is_constant = index < info.inputs.size() && info.inputs[index].constant ? 1 : 0;
    out = is_constant != 0 ? &*info.inputs[index].constant : nullptr;
  });
  set(api.CopyKernelInfo, [](Info info, OrtKernelInfo*& out) { out = new OrtKernelInfo(info); });
  set_releases(api.ReleaseKernelInfo);
}

OrtValue* make_output(OrtKernelContext& context, size_t index, std::span<const int64_t> sizes) {
  if (index >= context.outputs.size()) return nullptr;
  const DType declared = context.info.outputs[index].dtype;
  const Shape shape(sizes.begin(), sizes.end());
  Value& output = context.outputs[index].value;
  if (output.is_none()) output = Tensor(declared != DType::Undefined ? declared : context.generic_type, shape);
  require(output.tensor().shape() == shape, "output {} is {} already, got the shape {}", index, output, shape);
  return &context.outputs[index];
}

void add_context(OrtApi& api) {
  set(api.KernelContext_GetInputCount, [](Context context, size_t& out) { out = context.inputs.size(); });
  set(api.KernelContext_GetOutputCount, [](Context context, size_t& out) { out = context.outputs.size(); });
  set(api.KernelContext_GetInput, [](Context context, size_t index, const OrtValue*& out) {
    out = index < context.inputs.size() && context.inputs[index] ? &*context.inputs[index] : nullptr;
  });
  set(api.KernelContext_GetOutput, [](OrtKernelContext& context, size_t index, const int64_t* sizes, size_t rank,
                                      OrtValue*& out) { out = make_output(context, index, array(sizes, rank)); });
  set(api.KernelContext_GetLogger, [](Context context, const OrtLogger*& out) { out = &context.info.logger; });
  set(api.KernelContext_GetGPUComputeStream, [](auto /*context*/, void*& out) { out = nullptr; });
  set(api.KernelContext_GetScratchBuffer, [](auto /*context*/, const OrtMemoryInfo& memory, size_t bytes, void*& out) {
    require_host_memory(memory);
    out = allocate_with(default_allocator(), bytes);
  });
  set(api.KernelContext_ParallelFor,
      [](Context context, void (*task)(void*, size_t), size_t count, size_t /*batches*/, void* data) {
        require(task != nullptr, "expected a function, got null");
        parallel_for(context.info.threads, static_cast<int64_t>(count),
                     [&](int64_t index, int /*thread*/) { task(data, index); });
      });
}

}  // namespace

void add_kernel_access(OrtApi& api) {
  add_attributes(api);
  add_node(api);
  add_context(api);
}

}  // namespace tenspeed::c
