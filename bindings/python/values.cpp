#include "values.h"

#include "core/check.h"

namespace tenspeed::python {
namespace {

const DeclaredType& element_of(const DeclaredType& type) {
  static const DeclaredType kUnknown;
  return type.element ? *type.element : kUnknown;
}

Tensor tensor_from_python(nb::handle object, DType dtype, Borrowed& borrowed) {
  if (is_array(object)) return tensor_from_array(object, borrowed);
  const nb::object name = dtype == DType::Undefined ? nb::none() : to_text(to_string(dtype));
  try {
    const nb::object array = nb::module_::import_("tenspeed._literals").attr("to_array")(object, name);
    return tensor_from_array(array, borrowed);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError)) throw;
    throw Error(ErrorCode::InvalidArgument, from_text(nb::str(error.value())));
  }
}

// The recursion is as deep as the declared type, whatever the object holds.
Value sequence_from_python(nb::handle object, const DeclaredType& item_type, Borrowed& borrowed) {
  require(PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()), "got {} instead of a list", class_name(object));
  std::vector<Value> items;
  for (const nb::handle item : object) items.push_back(value_from_python(item, item_type, borrowed));
  DType dtype = item_type.kind == DeclaredType::Kind::Tensor ? item_type.dtype : DType::Undefined;
  if (!items.empty() && items.front().is_tensor()) dtype = items.front().dtype();
  for (const Value& item : items) {
    require(!item.is_none(), "got a list that holds None");
    require(!item.is_tensor() || item.dtype() == dtype, "got a list of both {} and {}", dtype, item.dtype());
  }
  return Value::sequence(dtype, std::move(items));
}

Value map_from_python(nb::handle object, const DeclaredType& type, Borrowed& borrowed) {
  require(PyDict_Check(object.ptr()), "got {} instead of a dict", class_name(object));
  Tensor keys = tensor_from_python(checked(PyDict_Keys(object.ptr())), type.dtype, borrowed);
  Tensor values = tensor_from_python(checked(PyDict_Values(object.ptr())), element_of(type).dtype, borrowed);
  require(keys.rank() == 1 && values.rank() == 1, "got a dict whose keys or values are not scalars");
  return Value::map(std::move(keys), std::move(values));
}

nb::object map_to_python(const Value& map) {
  const nb::object keys = array_from_tensor(map.map_keys()).attr("tolist")();
  const nb::object values = array_from_tensor(map.map_values()).attr("tolist")();
  nb::dict result;
  for (size_t i = 0; i < nb::len(keys); ++i) result[keys[i]] = values[i];
  return result;
}

}  // namespace

Value value_from_python(nb::handle object, const DeclaredType& type, Borrowed& borrowed) {
  if (object.is_none()) return {};
  switch (type.kind) {
    case DeclaredType::Kind::Sequence:
      return sequence_from_python(object, element_of(type), borrowed);
    case DeclaredType::Kind::Map:
      return map_from_python(object, type, borrowed);
    case DeclaredType::Kind::Optional:
      return value_from_python(object, element_of(type), borrowed);
    case DeclaredType::Kind::Tensor:
    case DeclaredType::Kind::Unknown:
      break;
  }
  return tensor_from_python(object, type.dtype, borrowed);
}

nb::object value_to_python(const Value& value) {
  switch (value.kind()) {
    case ValueKind::Tensor:
      return array_from_tensor(value.tensor());
    case ValueKind::Sequence: {
      nb::list items;
      for (const Value& item : value.items()) items.append(value_to_python(item));
      return items;
    }
    case ValueKind::Map:
      return map_to_python(value);
    case ValueKind::None:
      break;
  }
  return nb::none();
}

}  // namespace tenspeed::python
