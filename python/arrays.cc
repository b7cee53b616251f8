#include "python/arrays.h"

#include <algorithm>
#include <bit>

#include "python/gil.h"

namespace nb = nanobind;

namespace frit::python {
namespace {

// The buffer's format is not asked for, as NumPy has none for bfloat16 and the like.
class View {
 public:
  View(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, flags) != 0) throw nb::python_error();
  }
  View(const View&) = delete;
  ~View() { PyBuffer_Release(&buffer_); }

  const Py_buffer* operator->() const { return &buffer_; }
  bool is_contiguous() const { return PyBuffer_IsContiguous(&buffer_, 'C') != 0; }

 private:
  Py_buffer buffer_;
};

Value Wrap(int dtype, nb::handle array, const View& view) {
  return Value::Wrap(static_cast<frit_dtype>(dtype), view->buf, {view->shape, view->shape + view->ndim},
                     view->readonly != 0, std::shared_ptr<void>(array.inc_ref().ptr(), ReleaseObject));
}

nb::object Checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

nb::object ShapeOf(const Value& value) {
  const size_t rank = frit_value_rank(value.handle());
  const int64_t* extents = frit_value_shape(value.handle());
  nb::object shape = Checked(PyTuple_New(static_cast<Py_ssize_t>(rank)));
  for (size_t axis = 0; axis < rank; ++axis)
    PyTuple_SetItem(shape.ptr(), static_cast<Py_ssize_t>(axis),
                    Checked(PyLong_FromLongLong(extents[axis])).release().ptr());
  return shape;
}

bool HasPlainElements(const Value& value) {
  const frit_dtype dtype = value.dtype();
  return dtype == FRIT_FLOAT32 || dtype == FRIT_INT64 || dtype == FRIT_STRING;
}

nb::object ElementOf(const Value& value, size_t index) {
  const frit_dtype dtype = value.dtype();
  if (dtype == FRIT_STRING) return Text(value.string(index));
  if (dtype == FRIT_INT64) return Checked(PyLong_FromLongLong(static_cast<const int64_t*>(value.data())[index]));
  return Checked(PyFloat_FromDouble(static_cast<const float*>(value.data())[index]));
}

// Whether two tensors are one, as the keys of all of a ZipMap's maps are.
bool AreOne(const Value& a, const Value& b) {
  if (a.dtype() != b.dtype() || a.count() != b.count() || a.count() == 0) return false;
  return a.dtype() == FRIT_STRING ? a.string(0).data() == b.string(0).data() : a.data() == b.data();
}

}  // namespace

nb::str Text(std::string_view bytes) {
  return nb::steal<nb::str>(
      Checked(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace")).release());
}

Value Borrow(int dtype, nb::handle array) { return Wrap(dtype, array, View(array, PyBUF_C_CONTIGUOUS)); }

Value StringsOf(const nb::list& items, const std::vector<int64_t>& shape) {
  std::vector<const char*> strings(items.size());
  std::vector<size_t> lengths(strings.size());
  std::vector<nb::object> made;
  for (size_t i = 0; i < strings.size(); ++i) {
    PyObject* item = PyList_GetItem(items.ptr(), static_cast<Py_ssize_t>(i));
    if (item == nullptr) throw nb::python_error();
    Py_ssize_t length = 0;
    if (PyUnicode_CheckExact(item)) {
      strings[i] = PyUnicode_AsUTF8AndSize(item, &length);
    } else if (PyBytes_Check(item)) {
      strings[i] = PyBytes_AsString(item);
      length = PyBytes_Size(item);
    } else {
      strings[i] = PyUnicode_AsUTF8AndSize(made.emplace_back(Checked(PyObject_Str(item))).ptr(), &length);
    }
    if (strings[i] == nullptr) throw nb::python_error();
    lengths[i] = length;
  }
  return Value(detail::Receive<frit_value>(frit_value_strings, shape.data(), shape.size(), strings.data(),
                                           lengths.data(), strings.size()));
}

void CopyStrings(const Value& value, nb::handle array) {
  const View view(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE | PyBUF_FORMAT);
  const size_t count = value.count();
  if (value.dtype() != FRIT_STRING || view->format != std::string_view("O") || view->len != count * sizeof(PyObject*))
    throw nb::value_error("expected a tensor of strings, and an array of as many objects");
  auto* objects = static_cast<PyObject**>(view->buf);
  // Labels, tokens and padding repeat, and sharing a str is cheaper than making and freeing another.
  struct Recent {
    std::string_view text;
    PyObject* object;
  };
  std::vector<Recent> recent(std::min<size_t>(std::bit_ceil(count), 1024));
  for (size_t i = 0, repeats = 0; i < count; ++i) {
    size_t length = 0;
    const char* letters = frit_value_string(value.handle(), i, &length);
    const std::string_view text(letters, length);
    if (i > recent.size() + 4 * repeats) {  // These texts do not repay the search.
      Py_XDECREF(std::exchange(objects[i], Text(text).release().ptr()));
      continue;
    }
    Recent& last = recent[std::hash<std::string_view>()(text) & (recent.size() - 1)];
    if (last.object != nullptr && last.text == text) {
      Py_INCREF(last.object);
      ++repeats;
    } else {
      last = {text, Text(text).release().ptr()};
    }
    Py_XDECREF(std::exchange(objects[i], last.object));
  }
}

Converter::Converter(nb::object ndarray, nb::dict codes, nb::object convert)
    : ndarray_(std::move(ndarray)), codes_(std::move(codes)), convert_(std::move(convert)) {
  for (const auto [type, code] : codes_) {
    const auto index = nb::cast<size_t>(code);
    types_.resize(std::max(types_.size(), index + 1));
    types_[index] = nb::borrow(type);
  }
}

std::optional<Value> Converter::Share(nb::handle given) const {
  if (!given.type().is(ndarray_)) return std::nullopt;
  const nb::handle code = PyDict_GetItem(codes_.ptr(), nb::getattr(given, dtype_name_).ptr());
  if (!code.is_valid()) return std::nullopt;
  const View view(given, PyBUF_STRIDES);
  if (!view.is_contiguous() || reinterpret_cast<uintptr_t>(view->buf) % view->itemsize != 0) return std::nullopt;
  return Wrap(nb::cast<int>(code), given, view);
}

nb::object Converter::ToObject(const Value& value) const {
  if (value.kind() == FRIT_SEQUENCE && value.count() > 0 && value.item(0).kind() == FRIT_MAP) return ToDicts(value);
  const nb::object owner = nb::cast(value, nb::rv_policy::copy);
  const size_t code = value.dtype();
  if (value.kind() != FRIT_TENSOR || code >= types_.size() || !types_[code].is_valid() || value.is_read_only() ||
      frit_value_device(value.handle()) != std::string_view("cpu")) {
    return convert_(owner);
  }
  return ndarray_(ShapeOf(value), types_[code], owner);
}

nb::list Converter::ToDicts(const Value& sequence) const {
  nb::list dicts;
  Value known_keys;
  std::vector<nb::object> names;
  for (size_t index = 0, count = sequence.count(); index < count; ++index) {
    const Value map = sequence.item(index);
    const auto [keys, values] = map.entries();
    if (!HasPlainElements(keys) || !HasPlainElements(values)) {
      dicts.append(convert_(nb::cast(map, nb::rv_policy::copy)));
      continue;
    }
    if (!AreOne(keys, known_keys)) {
      known_keys = keys;
      names.clear();
      for (size_t i = 0; i < keys.count(); ++i) names.push_back(ElementOf(keys, i));
    }
    nb::dict entries;
    for (size_t i = 0; i < names.size(); ++i) entries[names[i]] = ElementOf(values, i);
    dicts.append(entries);
  }
  return dicts;
}

}  // namespace frit::python
