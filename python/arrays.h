#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "frit/frit.hpp"

// The conversions that would be too slow in Python: those made for each element, and those of every run of a tiny
// model.
namespace frit::python {

// A value over the array's own elements, which must be contiguous.
Value Borrow(int dtype, nanobind::handle array);

// Of bytes as they are, and of anything else as its str() in UTF-8.
Value StringsOf(const nanobind::list& items, const std::vector<int64_t>& shape);
// Fills a contiguous array of as many objects.
void CopyStrings(const Value& value, nanobind::handle array);

// A name in a model, and so a message, may be any bytes.
nanobind::str Text(std::string_view bytes);

// Between values and Python's objects, in the common cases. It knows NumPy by what it is given.
class Converter {
 public:
  // `codes` maps each of NumPy's types whose elements Frit stores alike to its frit_dtype. `convert` takes the values
  // that this class leaves.
  Converter(nanobind::object ndarray, nanobind::dict codes, nanobind::object convert);

  // Empty unless `given` is an array whose elements need no converting.
  std::optional<Value> Share(nanobind::handle given) const;
  nanobind::object ToObject(const Value& value) const;

 private:
  nanobind::list ToDicts(const Value& sequence) const;

  nanobind::object ndarray_;
  nanobind::dict codes_;
  nanobind::object convert_;
  nanobind::str dtype_name_{"dtype"};
  std::vector<nanobind::object> types_;  // By frit_dtype.
};

}  // namespace frit::python
