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
  require_class(PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()), "got {} instead of a list", object);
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
  require_class(PyDict_Check(object.ptr()), "got {} instead of a dict", object);
  Tensor keys = tensor_from_python(checked(PyDict_Keys(object.ptr())), type.dtype, borrowed);
  Tensor values = tensor_from_python(checked(PyDict_Values(object.ptr())), element_of(type).dtype, borrowed);
  require(keys.rank() == 1 && values.rank() == 1, "got a dict whose keys or values are not scalars");
  return Value::map(std::move(keys), std::move(values));
}

nb::list list_from_vector(const Tensor& vector) {
  if (vector.dtype() != DType::Int64) return nb::list(array_from_tensor(vector).attr("tolist")());
  nb::list items;
  for (const int64_t item : vector.span<int64_t>()) items.append(item);
  return items;
}

/// ZipMap gives many small maps of floats with the same keys, which are converted once.
class MapConverter {
 public:
  nb::object operator()(const Value& map) {
    const Tensor& values = map.map_values();
    if (map.map_keys().raw() != converted_ || values.size() != std::ssize(keys_)) {
      converted_ = map.map_keys().raw();
      keys_.clear();
      for (const nb::handle key : list_from_vector(map.map_keys())) keys_.push_back(nb::borrow(key));
    }
    nb::dict result;
    if (values.dtype() == DType::Float32) {
      for (size_t i = 0; i < keys_.size(); ++i) result[keys_[i]] = nb::float_(double{values.data<float>()[i]});
    } else {
      const nb::list items = list_from_vector(values);
      for (size_t i = 0; i < keys_.size(); ++i) result[keys_[i]] = items[i];
    }
    return result;
  }

 private:
  const void* converted_ = nullptr;
  std::vector<nb::object> keys_;
};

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
      MapConverter convert_map;
      for (const Value& item : value.items()) {
        items.append(item.kind() == ValueKind::Map ? convert_map(item) : value_to_python(item));
      }
      return items;
    }
    case ValueKind::Map:
      return MapConverter()(value);
    case ValueKind::None:
      break;
  }
  return nb::none();
}

}  // namespace tenspeed::python
