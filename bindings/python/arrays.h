#pragma once

#include "tenspeed/tensor.h"
#include "text.h"

namespace tenspeed::python {

/// Keeps alive the arrays that tensors borrow from, whatever other threads do to the feed during a run.
class Borrowed {
 public:
  Borrowed() = default;
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    for (PyObject* object : objects_) Py_DECREF(object);
  }

  void keep(nb::handle object) {
    objects_.push_back(object.ptr());
    object.inc_ref();
  }

 private:
  SmallVector<PyObject*, 8> objects_;
};

/// Must come before the functions below.
void import_numpy();

bool is_array(nb::handle object);
/// Borrows the array's memory if it is laid out as a tensor's is, and copies it otherwise.
Tensor tensor_from_array(nb::handle array, Borrowed& borrowed);
/// Borrows the array's memory, or throws with a message that starts with "got".
Tensor writable_tensor(nb::handle array, Borrowed& borrowed);
/// A tensor, and an array, on memory that the caller keeps alive.
Tensor buffer_at(uintptr_t address, int64_t onnx_type, const nb::tuple& sizes);
nb::object array_at(uintptr_t address, int64_t onnx_type, const nb::tuple& sizes);
/// A writable array that takes over the tensor's memory.
nb::object array_from_tensor(Tensor tensor);

}  // namespace tenspeed::python
