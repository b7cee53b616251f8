#include "src/api/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/utf8.h"

namespace frit::api {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<std::pair<std::string_view, DataType>, 14> kTypeCodes = {{{"b1", kBool},
                                                                               {"i1", kInt8},
                                                                               {"i2", kInt16},
                                                                               {"i4", kInt32},
                                                                               {"i8", kInt64},
                                                                               {"u1", kUint8},
                                                                               {"u2", kUint16},
                                                                               {"u4", kUint32},
                                                                               {"u8", kUint64},
                                                                               {"f2", kFloat16},
                                                                               {"f4", kFloat32},
                                                                               {"f8", kFloat64},
                                                                               {"c8", kComplex64},
                                                                               {"c16", kComplex128}}};

struct Header {
  DataType dtype = kUndefined;
  size_t item_size = 0;
  size_t word_size = 1;  // The unit that has a byte order.
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// What follows "'key':" in the header, which is a Python dictionary.
StatusOr<std::string_view> Field(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  FRIT_REQUIRE(colon != std::string_view::npos, "the header has no '", key, "'");
  return absl::StripLeadingAsciiWhitespace(dictionary.substr(colon + 1));
}

Status ParseType(std::string_view field, Header& header) {
  FRIT_REQUIRE(field.starts_with('\'') || field.starts_with('"'), "structured arrays are not tensors");
  std::string_view code = field.substr(1, field.find(field[0], 1) - 1);
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  FRIT_REQUIRE(!code.starts_with('O'), "the array holds pickled Python objects; convert it with astype() first");
  if (uint32_t length = 0; code.find_first_of("SU") == 0 && absl::SimpleAtoi(code.substr(1), &length) && length > 0) {
    header.dtype = kString;
    header.word_size = code[0] == 'U' ? sizeof(char32_t) : 1;
    header.item_size = length * header.word_size;
    return OkStatus();
  }
  const auto entry = std::ranges::find(kTypeCodes, code, [](const auto& pair) { return pair.first; });
  FRIT_REQUIRE(entry != kTypeCodes.end(), "NumPy's type '", absl::CHexEscape(code.substr(0, 16)),
               "' has no counterpart in ONNX");
  header.dtype = entry->second;
  header.item_size = ElementSize(header.dtype);
  header.word_size = header.item_size / (kComplexTypes.contains(header.dtype) ? 2 : 1);
  return OkStatus();
}

StatusOr<Shape> ParseShape(std::string_view field) {
  const size_t end = field.find(')');
  FRIT_REQUIRE(field.starts_with('(') && end != std::string_view::npos, "the shape is not a tuple");
  Shape shape;
  for (const std::string_view extent : absl::StrSplit(field.substr(1, end - 1), ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers with a suffix.
    FRIT_REQUIRE(absl::SimpleAtoi(absl::StripSuffix(extent, "L"), &shape.emplace_back()),
                 "the shape holds something other than integers");
  }
  return shape;
}

// Leaves `file` at the data.
StatusOr<Header> ConsumeHeader(std::string_view& file) {
  FRIT_REQUIRE(absl::ConsumePrefix(&file, kNpyMagic), "this is not a .npy file");
  FRIT_REQUIRE(file.size() >= 6, "the header is cut short");
  const int version = static_cast<uint8_t>(file[0]);
  FRIT_REQUIRE(version >= 1 && version <= 3, "the .npy version is ", version, "; expected 1 to 3");
  const size_t length_size = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[2], length_size);
  file.remove_prefix(2 + length_size);
  FRIT_REQUIRE(length <= file.size(), "the header is cut short");
  const std::string_view dictionary = file.substr(0, length);
  file.remove_prefix(length);

  Header header;
  FRIT_ASSIGN(const std::string_view type, Field(dictionary, "descr"));
  FRIT_TRY(ParseType(type, header));
  FRIT_ASSIGN(const std::string_view order, Field(dictionary, "fortran_order"));
  header.fortran_order = order.starts_with("True");
  FRIT_REQUIRE(header.fortran_order || order.starts_with("False"), "fortran_order is neither True nor False");
  FRIT_ASSIGN(const std::string_view shape, Field(dictionary, "shape"));
  FRIT_ASSIGN(header.shape, ParseShape(shape));
  return header;
}

// Copies the items to `target`, in row-major order and the machine's byte order.
void Normalize(const Header& header, std::string_view data, char* target) {
  if (header.fortran_order) {
    const Shape strides = Strides(header.shape);
    for (size_t item = 0; item < data.size() / header.item_size; ++item) {
      size_t position = 0;
      for (size_t axis = 0, rest = item; rest > 0; rest /= header.shape[axis++]) {
        position += rest % header.shape[axis] * strides[axis];
      }
      data.copy(target + position * header.item_size, header.item_size, item * header.item_size);
    }
  } else {
    data.copy(target, data.size());
  }
  if (header.big_endian) {
    for (size_t at = 0; at < data.size(); at += header.word_size) {
      std::reverse(target + at, target + at + header.word_size);
    }
  }
}

// NumPy pads strings with zeros to one length, as bytes or as UTF-32.
std::string DecodeString(std::string_view item, size_t word_size) {
  std::string text(item);
  if (word_size > 1) {
    std::u32string points(item.size() / word_size, 0);
    std::memcpy(points.data(), item.data(), item.size());
    text = EncodeUtf8(points);
  }
  return text.erase(text.find_last_not_of('\0') + 1);
}

std::string SerializeHeader(std::string_view code, const Shape& shape) {
  constexpr size_t kPreamble = 10;
  std::string dictionary = StrCat("{'descr': '<", code, "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  dictionary.resize(RoundUp(kPreamble + dictionary.size() + 1, 64) - kPreamble, ' ');
  dictionary.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dictionary.size()),
                                          static_cast<char>(dictionary.size() >> 8)};
  return StrCat(kNpyMagic, version_and_length, dictionary);
}

StatusOr<std::string> SerializeStrings(const Tensor& tensor) {
  std::vector<std::u32string> items;
  size_t length = 1;
  for (const std::string& text : tensor.values<std::string>()) {
    std::optional<std::u32string> points = DecodeUtf8(text);
    if (!points || text.ends_with('\0')) return Unsupported("a .npy file cannot hold binary strings; use .pb");
    length = std::max(length, points->size());
    items.push_back(*std::move(points));
  }
  constexpr size_t kMaxPaddedPoints = size_t{1} << 28;
  if (items.size() > kMaxPaddedPoints / length) {
    return Unsupported("a .npy file pads every string to the longest, which would take over 1 GiB; use .pb");
  }
  std::string file = SerializeHeader(StrCat("U", length), tensor.shape());
  for (std::u32string& item : items) {
    item.resize(length);
    file.append(reinterpret_cast<const char*>(item.data()), length * sizeof(char32_t));
  }
  return file;
}

}  // namespace

StatusOr<Tensor> ParseNpy(std::string_view file) {
  FRIT_ASSIGN(const Header header, ConsumeHeader(file));
  FRIT_ASSIGN(const size_t bytes, CheckedByteSize(header.shape, header.item_size));
  FRIT_REQUIRE(bytes <= file.size(), "the file is cut short: ", header.dtype, ToString(header.shape), " takes ", bytes,
               " bytes, but there are ", file.size());
  file = file.substr(0, bytes);
  FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(header.dtype, header.shape));
  if (header.dtype == kString) {
    std::string items(bytes, 0);
    Normalize(header, file, items.data());
    for (int64_t i = 0; i < tensor.count(); ++i) {
      tensor.mutable_data<std::string>()[i] =
          DecodeString(std::string_view(items).substr(i * header.item_size, header.item_size), header.word_size);
    }
    return tensor;
  }
  char* data = tensor.mutable_data<char>();
  Normalize(header, file, data);
  if (header.dtype == kBool) std::transform(data, data + bytes, data, [](char flag) { return flag != 0; });
  return tensor;
}

StatusOr<std::string> SerializeNpy(const Tensor& tensor) {
  if (tensor.dtype() == kString) return SerializeStrings(tensor);
  const auto entry = std::ranges::find(kTypeCodes, tensor.dtype(), [](const auto& pair) { return pair.second; });
  if (entry == kTypeCodes.end()) return Unsupported("a .npy file cannot hold ", tensor.dtype(), "; use .pb");
  return StrCat(SerializeHeader(entry->first, tensor.shape()), std::string_view(tensor.data<char>(), tensor.bytes()));
}

}  // namespace frit::api
