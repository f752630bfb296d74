#include "gpu.h"

#include "arrays.h"
#include "core/check.h"
#include "tenspeed/gpu.h"

namespace tenspeed::python {
namespace {

void* to_pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

GpuTensor allocate(int device, int64_t onnx_type, const nb::tuple& sizes) {
  const Tensor like = buffer_at(0, onnx_type, sizes);
  return {gpu::allocate(device, like.dtype(), like.shape()), device};
}

nb::tuple shape_of(const GpuTensor& self) {
  nb::list sizes;
  for (const int64_t size : self.tensor.shape()) sizes.append(size);
  return nb::tuple(sizes);
}

void bind_tensor(nb::module_& module) {
  using Self = const GpuTensor&;
  nb::class_<GpuTensor>(module, "Tensor")
      .def_ro("device", &GpuTensor::device)
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("onnx_type", [](Self self) { return static_cast<int>(self.tensor.dtype()); })
      .def_prop_ro("nbytes", [](Self self) { return self.tensor.byte_size(); })
      .def_prop_ro("pointer", [](Self self) { return reinterpret_cast<uintptr_t>(self.tensor.raw()); });
  module.def("allocate", allocate);
  module.def("tensor_at", [](int device, uintptr_t address, int64_t onnx_type, const nb::tuple& sizes) {
    return GpuTensor{buffer_at(address, onnx_type, sizes), device};
  });
}

void bind_order(nb::module_& module) {
  using Waits = nb::call_guard<nb::gil_scoped_release>;
  const auto handle = [](const auto& self) { return reinterpret_cast<uintptr_t>(self.handle()); };
  nb::class_<gpu::Event>(module, "Event")
      .def(nb::init<int>())
      .def_prop_ro("handle", [=](const gpu::Event& self) { return handle(self); })
      .def("is_done", &gpu::Event::is_done)
      .def("synchronize", &gpu::Event::synchronize, Waits())
      .def("seconds_since", &gpu::Event::seconds_since);
  nb::class_<gpu::Stream>(module, "Stream")
      .def(nb::init<int>())
      .def_prop_ro("handle", [=](const gpu::Stream& self) { return handle(self); })
      .def("wait_for", [](const gpu::Stream& self, uintptr_t event) { self.wait_for(to_pointer(event)); })
      .def("record", [](const gpu::Stream& self, uintptr_t event) { self.record(to_pointer(event)); })
      .def("synchronize", &gpu::Stream::synchronize, Waits());
  module.def("synchronize", gpu::synchronize, Waits());
  module.def(
      "copy",
      [](uintptr_t target, int target_device, uintptr_t source, int source_device, size_t bytes) {
        gpu::copy(to_pointer(target), target_device, to_pointer(source), source_device, bytes);
      },
      Waits());
}

}  // namespace

const GpuTensor* gpu_tensor_of(nb::handle object) {
  if (is_array(object)) return nullptr;
  const nb::object contents =
      nb::isinstance<GpuTensor>(object) ? nb::borrow(object) : nb::getattr(object, "_contents", nb::none());
  return nb::isinstance<GpuTensor>(contents) ? nb::inst_ptr<GpuTensor>(contents) : nullptr;
}

void bind_gpu(nb::module_& module) {
  nb::module_ gpu = module.def_submodule("gpu");
  gpu.def("device_count", tenspeed::gpu::device_count);
  bind_tensor(gpu);
  bind_order(gpu);
}

}  // namespace tenspeed::python
