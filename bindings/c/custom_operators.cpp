#include <algorithm>

#include "core/cpu_count.h"
#include "core/shared_library.h"
#include "core/thread_pool.h"
#include "kernel_access.h"
#include "session/custom_operator.h"

namespace tenspeed::c {
namespace {

// An operator's struct ends with the members of the version that it was compiled for.
constexpr uint32_t kFirstWithOptionalPorts = 8;
constexpr uint32_t kFirstWithStatuses = 16;
constexpr uint32_t kFirstWithOpsets = 17;

/// An operator's inputs, or its outputs.
struct Ports {
  Ports(const OrtCustomOp& op, decltype(op.GetInputTypeCount) count, decltype(op.GetInputType) type,
        decltype(op.GetInputCharacteristic) characteristic) {
    for (size_t i = 0; i < count(&op); ++i) {
      types.push_back(to_dtype(type(&op, i)));
      const auto need = characteristic != nullptr ? characteristic(&op, i) : INPUT_OUTPUT_REQUIRED;
      if (need == INPUT_OUTPUT_REQUIRED) required.push_back(i);
      last_repeats = need == INPUT_OUTPUT_VARIADIC;
    }
  }

  std::vector<OrtKernelInfo::Port> describe(std::span<Edge* const> edges, std::string_view role) const {
    if (edges.size() > types.size() && !last_repeats) {
      fail(ErrorCode::InvalidGraph, "expected at most {} {}s, got {}", types.size(), role, edges.size());
    }
    for (const size_t i : required) {
      if (i >= edges.size() || edges[i] == nullptr) fail(ErrorCode::InvalidGraph, "{} {} cannot be omitted", role, i);
    }
    std::vector<OrtKernelInfo::Port> ports(edges.size());
    for (size_t i = 0; i < edges.size(); ++i) {
      ports[i].dtype = types[std::min(i, types.size() - 1)];
      if (edges[i] == nullptr) continue;
      ports[i].name = edges[i]->name;
      if (edges[i]->constant()) ports[i].constant = {edges[i]->constant()->tensor()};
    }
    return ports;
  }

  std::vector<DType> types;
  std::vector<size_t> required;
  bool last_repeats = false;
};

/// The user's kernel for one node.
class UserKernel {
 public:
  UserKernel(const OrtCustomOp& op, OrtKernelInfo info) : op_(op), info_(std::move(info)) {
    const OrtApi* api = api_base().GetApi(op.version);
    if (op.version >= kFirstWithStatuses && op.CreateKernelV2 != nullptr) {
      throw_if_failed(op.CreateKernelV2(&op, api, &info_, &state_));
    } else {
      state_ = op.CreateKernel(&op, api, &info_);
    }
  }
  UserKernel(const UserKernel&) = delete;
  UserKernel& operator=(const UserKernel&) = delete;
  ~UserKernel() { op_.KernelDestroy(state_); }

  void compute(Call& call) const {
    OrtKernelContext context{info_, {call.input_count(), std::nullopt}, std::vector<OrtValue>(call.output_count())};
    for (size_t i = call.input_count(); i-- > 0;) {
      if (!call.has_input(i)) continue;
      context.inputs[i] = {call.value(i)};
      if (info_.inputs[i].dtype == DType::Undefined) context.generic_type = call.value(i).dtype();
    }
    if (op_.version >= kFirstWithStatuses && op_.KernelComputeV2 != nullptr) {
      throw_if_failed(op_.KernelComputeV2(state_, &context));
    } else {
      op_.KernelCompute(state_, &context);
    }
    for (size_t i = 0; i < call.output_count(); ++i) call.set_output(i, std::move(context.outputs[i].value));
  }

 private:
  const OrtCustomOp& op_;
  OrtKernelInfo info_;
  void* state_ = nullptr;
};

class UserOperator final : public CustomOperator {
 public:
  UserOperator(const std::string& domain_name, const OrtCustomOp& op, const OrtSessionOptions& options)
      : op_(op),
        inputs_(op, op.GetInputTypeCount, op.GetInputType,
                op.version >= kFirstWithOptionalPorts ? op.GetInputCharacteristic : nullptr),
        outputs_(op, op.GetOutputTypeCount, op.GetOutputType,
                 op.version >= kFirstWithOptionalPorts ? op.GetOutputCharacteristic : nullptr),
        session_{.logger = options.logger,
                 .config = options.engine.config,
                 .threads = std::min(options.engine.threads > 0 ? options.engine.threads : usable_cpus().cores,
                                     kMostThreads)} {
    domain = domain_name == "ai.onnx" ? "" : domain_name;
    type = text(op.GetName(&op));
    input_types = inputs_.types;
    output_types = outputs_.types;
    if (op.version < kFirstWithOpsets) return;
    if (op.GetStartVersion != nullptr) first_opset = op.GetStartVersion(&op);
    if (op.GetEndVersion != nullptr) last_opset = op.GetEndVersion(&op);
  }

  Compute create_kernel(const Node& node) const override {
    OrtKernelInfo info = session_;
    info.node_name = node.name;
    info.operation = node.operation;
    info.inputs = inputs_.describe(node.inputs(), "input");
    info.outputs = outputs_.describe(node.outputs(), "output");
    return [kernel = std::make_shared<const UserKernel>(op_, std::move(info))](Call& call) { kernel->compute(call); };
  }

 private:
  const OrtCustomOp& op_;
  Ports inputs_;
  Ports outputs_;
  OrtKernelInfo session_;  // the part that all nodes share
};

void call_registration(OrtSessionOptions& options, void* library, const std::string& name) {
  using Registration = OrtStatus* (*)(OrtSessionOptions*, const OrtApiBase*);
  throw_if_failed(reinterpret_cast<Registration>(find_symbol(library, name))(&options, &api_base()));
}

}  // namespace

std::vector<std::shared_ptr<const CustomOperator>> custom_operators_of(const OrtSessionOptions& options) {
  std::vector<std::shared_ptr<const CustomOperator>> operators;
  for (const OrtCustomOpDomain* domain : options.domains) {
    for (const OrtCustomOp* op : domain->operators) {
      require(op->version >= 1 && op->version <= ORT_API_VERSION,
              "a custom operator's version must be from 1 to {}, got {}", ORT_API_VERSION, op->version);
      const char* provider = op->GetExecutionProviderType != nullptr ? op->GetExecutionProviderType(op) : nullptr;
      if (provider != nullptr && provider != std::string_view(kCpuProvider)) continue;
      operators.push_back(std::make_shared<const UserOperator>(domain->name, *op, options));
    }
  }
  return operators;
}

void* register_custom_library(OrtSessionOptions& options, const std::string& path) {
  void* library = open_shared_library(path);
  call_registration(options, library, "RegisterCustomOps");
  return library;
}

void add_custom_operators(OrtApi& api) {
  using Options = OrtSessionOptions&;
  set(api.CreateCustomOpDomain,
      [](const char* name, OrtCustomOpDomain*& out) { out = new OrtCustomOpDomain{text(name)}; });
  set(api.CustomOpDomain_Add,
      [](OrtCustomOpDomain& domain, const OrtCustomOp& op) { domain.operators.push_back(&op); });
  set(api.AddCustomOpDomain, [](Options options, OrtCustomOpDomain& domain) { options.domains.push_back(&domain); });
  set(api.RegisterCustomOpsLibrary, [](Options options, const char* path, void*& library) {
    library = register_custom_library(options, text(path));
  });
  set(api.RegisterCustomOpsLibrary_V2,
      [](Options options, const char* path) { register_custom_library(options, text(path)); });
  set(api.RegisterCustomOpsUsingFunction,
      [](Options options, const char* name) { call_registration(options, nullptr, text(name)); });
  set_releases(api.ReleaseCustomOpDomain);
}

}  // namespace tenspeed::c
