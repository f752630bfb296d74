#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <optional>
#include <utility>

#include "core/check.h"

namespace tenspeed::python {
namespace {

struct BuiltinType {
  DType dtype;
  int number;
};

// The commonest come first. NumPy has two numbers for each 64-bit integer, and the first is the one that it prefers.
constexpr BuiltinType kBuiltinTypes[] = {
    {DType::Float32, NPY_FLOAT32},     {DType::Int64, NPY_INT64},
    {DType::Int32, NPY_INT32},         {DType::Bool, NPY_BOOL},
    {DType::Float16, NPY_FLOAT16},     {DType::Float64, NPY_FLOAT64},
    {DType::UInt8, NPY_UINT8},         {DType::Int8, NPY_INT8},
    {DType::UInt16, NPY_UINT16},       {DType::Int16, NPY_INT16},
    {DType::UInt32, NPY_UINT32},       {DType::UInt64, NPY_UINT64},
    {DType::Int64, NPY_LONGLONG},      {DType::UInt64, NPY_ULONGLONG},
    {DType::Complex64, NPY_COMPLEX64}, {DType::Complex128, NPY_COMPLEX128},
    {DType::String, NPY_OBJECT},
};

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

DType dtype_of(nb::handle array) {
  const int number = PyArray_TYPE(as_array(array));
  for (const BuiltinType& type : kBuiltinTypes) {
    if (type.number == number) return type.dtype;
  }
  const char kind = PyArray_DESCR(as_array(array))->kind;
  if (kind == 'U' || kind == 'S' || kind == 'T') return DType::String;
  const std::string name = from_text(nb::getattr(nb::getattr(array, "dtype"), "name"));
  const std::optional<DType> dtype = dtype_from_name(name);
  const auto item_size = static_cast<size_t>(PyArray_ITEMSIZE(as_array(array)));
  if (!dtype || size_of(*dtype) != item_size) fail(ErrorCode::InvalidArgument, "got an array of {}", name);
  return *dtype;
}

// A new reference.
PyArray_Descr* descriptor_of(DType dtype) {
  for (const BuiltinType& type : kBuiltinTypes) {
    if (type.dtype == dtype) return PyArray_DescrFromType(type.number);
  }
  const nb::object type = nb::module_::import_("ml_dtypes").attr(to_string(dtype).c_str());
  PyArray_Descr* descriptor = nullptr;
  if (!PyArray_DescrConverter(type.ptr(), &descriptor)) throw nb::python_error();
  return descriptor;
}

// Aligned, contiguous and in the machine's byte order. Steals the descriptor; null keeps the element type.
nb::object densified(nb::handle array, PyArray_Descr* descriptor) {
  constexpr int kRequirements = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED;
  return checked(PyArray_CheckFromAny(array.ptr(), descriptor, 0, 0, kRequirements, nullptr));
}

Tensor strings_from_array(nb::handle array, Shape shape) {
  const nb::object objects = densified(array, descriptor_of(DType::String));
  auto* const* next = static_cast<PyObject**>(PyArray_DATA(as_array(objects)));
  Tensor tensor(DType::String, std::move(shape));
  for (std::string& element : tensor.span<std::string>()) {
    PyObject* object = *next++;
    if (!object) object = Py_None;
    require_class(PyUnicode_Check(object) || PyBytes_Check(object), "got an array of objects, one of them {}", object);
    element = from_text(object);
  }
  return tensor;
}

// ml_dtypes keeps the unused high bits of a narrow integer zero, where a tensor repeats the sign in them.
bool is_narrow_signed(DType dtype) { return dtype == DType::Int4 || dtype == DType::Int2; }

void extend_signs(Tensor& tensor) {
  const int unused = 8 - bit_width(tensor.dtype());
  for (int8_t& element : std::span(static_cast<int8_t*>(tensor.raw()), tensor.byte_size())) {
    element = static_cast<int8_t>(static_cast<int8_t>(element << unused) >> unused);
  }
}

void clear_high_bits(Tensor& tensor) {
  const int mask = (1 << bit_width(tensor.dtype())) - 1;
  for (uint8_t& element : std::span(static_cast<uint8_t*>(tensor.raw()), tensor.byte_size())) element &= mask;
}

// With null data, NumPy allocates.
nb::object new_array(const Tensor& tensor, void* data) {
  const SmallVector<npy_intp, 6> sizes(tensor.shape().begin(), tensor.shape().end());
  return checked(PyArray_NewFromDescr(&PyArray_Type, descriptor_of(tensor.dtype()), static_cast<int>(sizes.size()),
                                      sizes.data(), nullptr, data, data ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object array_from_strings(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr);
  auto** slot = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& element : tensor.span<std::string>()) {
    Py_XDECREF(std::exchange(*slot, to_text(element).release().ptr()));
    ++slot;
  }
  return array;
}

nb::object capsule_holding(std::shared_ptr<const void> memory) {
  using Owner = std::shared_ptr<const void>;
  return nb::capsule(new Owner(std::move(memory)), [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }

Tensor tensor_from_array(nb::handle array, Borrowed& borrowed) {
  const DType dtype = dtype_of(array);
  const npy_intp* sizes = PyArray_DIMS(as_array(array));
  Shape shape(sizes, sizes + PyArray_NDIM(as_array(array)));
  if (dtype == DType::String) return strings_from_array(array, std::move(shape));

  const nb::object dense = PyArray_ISCARRAY_RO(as_array(array)) ? nb::borrow(array) : densified(array, nullptr);
  borrowed.keep(dense);
  Tensor tensor = Tensor::borrow(dtype, std::move(shape), PyArray_DATA(as_array(dense)));
  if (is_narrow_signed(dtype)) {
    tensor = tensor.clone();
    extend_signs(tensor);
  }
  return tensor;
}

Tensor writable_tensor(nb::handle array, Borrowed& borrowed) {
  require_class(is_array(array), "got {}", array);
  Tensor tensor = tensor_from_array(array, borrowed);
  require(PyArray_ISWRITEABLE(as_array(array)), "got a read-only one");
  require(tensor.raw() == PyArray_DATA(as_array(array)), "got one of {} that would have to be copied", tensor.dtype());
  return tensor;
}

Tensor buffer_at(uintptr_t address, int64_t onnx_type, const nb::tuple& sizes) {
  const std::optional<DType> dtype = dtype_from_onnx(onnx_type);
  require(dtype && dtype != DType::String && bit_width(*dtype) >= 8,
          "a buffer must hold numbers of 8 bits or more, got ONNX's type {}", onnx_type);
  Shape shape;
  for (const nb::handle size : sizes) shape.push_back(nb::cast<int64_t>(size));
  return Tensor::borrow(*dtype, shape, reinterpret_cast<void*>(address));
}

nb::object array_at(uintptr_t address, int64_t onnx_type, const nb::tuple& sizes) {
  Tensor tensor = buffer_at(address, onnx_type, sizes);
  require(address != 0 || tensor.size() == 0, "expected the address of {}, got 0", tensor);
  return new_array(tensor, tensor.raw());
}

nb::object array_from_tensor(Tensor tensor) {
  if (tensor.dtype() == DType::String) return array_from_strings(tensor);
  if (tensor.size() == 0) return new_array(tensor, nullptr);
  if (!tensor.owner()) tensor = tensor.clone();
  if (is_narrow_signed(tensor.dtype())) clear_high_bits(tensor);
  nb::object array = new_array(tensor, tensor.raw());
  if (PyArray_SetBaseObject(as_array(array), capsule_holding(tensor.owner()).release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace tenspeed::python
