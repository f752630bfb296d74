#include "dlpack.h"

#include <nanobind/ndarray.h>

#include "arrays.h"
#include "core/check.h"
#include "gpu.h"

namespace tenspeed::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr std::pair<DType, Code> kCodes[] = {
    {DType::Float32, Code::Float}, {DType::Float16, Code::Float},     {DType::Float64, Code::Float},
    {DType::Int8, Code::Int},      {DType::Int16, Code::Int},         {DType::Int32, Code::Int},
    {DType::Int64, Code::Int},     {DType::UInt8, Code::UInt},        {DType::UInt16, Code::UInt},
    {DType::UInt32, Code::UInt},   {DType::UInt64, Code::UInt},       {DType::BFloat16, Code::Bfloat},
    {DType::Bool, Code::Bool},     {DType::Complex64, Code::Complex}, {DType::Complex128, Code::Complex},
};

nb::dlpack::dtype describe(DType dtype, Code code) {
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

template <class Array>
Tensor to_tensor(const Array& array) {
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  for (const auto& [dtype, code] : kCodes) {
    if (describe(dtype, code) == array.dtype())
      return Tensor::borrow(dtype, shape, array.data(), std::make_shared<Array>(array));
  }
  fail(ErrorCode::InvalidArgument, "DLPack's type {} of {} bits is not supported", array.dtype().code,
       array.dtype().bits);
}

}  // namespace

nb::object array_from_dlpack(nb::handle source) {
  if (nb::ndarray<nb::device::cpu, nb::c_contig> writable; nb::try_cast(source, writable, false)) {
    return array_from_tensor(to_tensor(writable));
  }
  if (nb::ndarray<nb::device::cuda, nb::c_contig> on_gpu; nb::try_cast(source, on_gpu, false)) {
    return nb::cast(GpuTensor{to_tensor(on_gpu), on_gpu.device_id()});
  }
  nb::ndarray<nb::device::cpu, nb::c_contig, nb::ro> readable;
  require(nb::try_cast(source, readable, false),
          "expected a contiguous DLPack tensor on the CPU or a CUDA device, got {} that is none", class_name(source));
  return array_from_tensor(to_tensor(readable).clone());
}

nb::object array_to_dlpack(nb::handle array) {
  Borrowed borrowed;
  const GpuTensor* on_gpu = gpu_tensor_of(array);
  Tensor tensor = on_gpu != nullptr ? on_gpu->tensor : tensor_from_array(array, borrowed);
  const SmallVector<size_t, 6> shape(tensor.shape().begin(), tensor.shape().end());
  for (const auto& [dtype, code] : kCodes) {
    if (dtype != tensor.dtype()) continue;
    return nb::ndarray<>(tensor.raw(), shape.size(), shape.data(), array, nullptr, describe(dtype, code),
                         on_gpu != nullptr ? nb::device::cuda::value : nb::device::cpu::value,
                         on_gpu != nullptr ? on_gpu->device : 0)
        .cast(nb::rv_policy::reference);
  }
  fail(ErrorCode::InvalidArgument, "DLPack has no type for {}", tensor.dtype());
}

}  // namespace tenspeed::python
