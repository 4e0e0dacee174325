#include "onnxquant/samples/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "bytes.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DataType>, 14> kTypeCodes{{
    {"f2", DataType::kFloat16},
    {"f4", DataType::kFloat},
    {"f8", DataType::kDouble},
    {"i1", DataType::kInt8},
    {"i2", DataType::kInt16},
    {"i4", DataType::kInt32},
    {"i8", DataType::kInt64},
    {"u1", DataType::kUint8},
    {"u2", DataType::kUint16},
    {"u4", DataType::kUint32},
    {"u8", DataType::kUint64},
    {"b1", DataType::kBool},
    {"c8", DataType::kComplex64},
    {"c16", DataType::kComplex128},
}};

/// The header is a Python dict. This is its text from the value of `key` on.
std::string_view value_of(std::string_view dict, std::string_view key) {
  size_t at = dict.find(key);
  if (at != dict.npos) at = dict.find(':', at);
  if (at != dict.npos) at = dict.find_first_not_of(' ', at + 1);
  require(at != dict.npos, "its npy header has no '", key, "'");
  return dict.substr(at);
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('(') && text.find(')') != text.npos, "its npy header has a bad shape");
  Shape shape;
  // Python 2 wrote an L after each number.
  for (size_t at = 1; text[at = text.find_first_not_of(" ,L", at)] != ')';) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    require(error == std::errc(), "its npy header has a bad shape");
    at = end - text.data();
  }
  require(shape.size() <= limits::kRank, "rank ", shape.size(), " is over the limit of ",
          limits::kRank);
  element_count(shape);
  return shape;
}

void parse_type(std::string_view text, NpyHeader& header) {
  if (text.starts_with('[')) {
    header.descr = "records";
    return;
  }
  header.descr = text.substr(1, text.find(text[0], 1) - 1);
  if (header.descr.size() < 3) return;
  const std::string_view code = std::string_view(header.descr).substr(1);
  for (const auto& [known, type] : kTypeCodes) {
    if (code != known) continue;
    header.type = type;
    header.item_size = bit_width(type) / 8;
  }
  uint16_t length = 0;
  std::from_chars(code.data() + 1, code.data() + code.size(), length);
  if ((code[0] == 'S' || code[0] == 'U') && length > 0) {
    header.type = DataType::kString;
    header.item_size = size_t{length} * (code[0] == 'U' ? 4 : 1);
  }
}

/// Copies a part of a column-major array in row-major order.
void gather_fortran(const NpyHeader& header, const char* from, const Shape& part, char* to) {
  Shape strides(part.size(), static_cast<int64_t>(header.item_size));
  for (size_t axis = 1; axis < part.size(); ++axis) {
    strides[axis] = strides[axis - 1] * header.shape[axis - 1];
  }
  Shape index(part.size());
  int64_t offset = 0;
  for (int64_t left = element_count(part); left > 0; --left) {
    to = std::copy_n(from + offset, header.item_size, to);
    for (size_t axis = part.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < part[axis]) break;
      offset -= strides[axis] * part[axis];
      index[axis] = 0;
    }
  }
}

void swap_byte_order(const NpyHeader& header, Tensor& bytes) {
  const char kind = header.descr[1];
  const size_t word = kind == 'U' ? 4 : kind == 'S' ? 1 : header.item_size / (kind == 'c' ? 2 : 1);
  for (int64_t at = 0; at < bytes.size(); at += word) {
    std::reverse(bytes.mutable_bytes() + at, bytes.mutable_bytes() + at + word);
  }
}

std::string to_utf8(std::string_view utf32) {
  std::string text;
  for (size_t at = 0; at < utf32.size(); at += 4) {
    const uint64_t point = read_number(utf32, at, 4);
    const int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
    text += static_cast<char>((more ? 0xff80 >> more : 0) | point >> (6 * more));
    for (int i = more; i-- > 0;) text += static_cast<char>(0x80 | (point >> (6 * i) & 0x3f));
  }
  return text;
}

std::u32string to_utf32(std::string_view utf8) {
  std::u32string text;
  for (const unsigned char byte : utf8) {
    const int ones = std::countl_one(byte);
    if (ones == 1 && !text.empty()) {
      text.back() = text.back() << 6 | (byte & 0x3f);
    } else {
      text += static_cast<char32_t>(byte & (0x7f >> ones));
    }
  }
  return text;
}

Tensor parse_strings(const NpyHeader& header, Shape shape, std::string_view bytes) {
  std::vector<std::string> strings;
  for (size_t at = 0; at < bytes.size(); at += header.item_size) {
    const std::string_view item = bytes.substr(at, header.item_size);
    std::string text = header.descr[1] == 'U' ? to_utf8(item) : std::string(item);
    text.erase(text.find_last_not_of('\0') + 1);
    strings.push_back(std::move(text));
  }
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

/// One row of code points for each string, padded with zeros.
Tensor pad_strings(const std::vector<std::string>& strings) {
  size_t longest = 1;
  for (const std::string& text : strings) longest = std::max(longest, to_utf32(text).size());
  Tensor rows =
      Tensor::zeros(DataType::kUint32, {std::ssize(strings), static_cast<int64_t>(longest)});
  for (size_t i = 0; i < strings.size(); ++i) {
    std::ranges::copy(to_utf32(strings[i]), rows.mutable_data<uint32_t>() + i * longest);
  }
  return rows;
}

std::string format_head(std::string_view code, const Shape& shape) {
  std::string dict = cat("{'descr': '<", code, "', 'fortran_order': False, 'shape': (");
  for (const int64_t dim : shape) dict += cat(dim, ", ");
  dict += "), }";
  std::string head = cat(kMagic, '\1', '\0');
  // NumPy aligns the elements to 64 bytes.
  dict.append(63 - (head.size() + 2 + dict.size()) % 64, ' ');
  append_number(head, dict.size() + 1, 2);
  return cat(head, dict, '\n');
}

}  // namespace

void NpyHeader::check_file_size(uint64_t size) const {
  require(type != DataType::kUndefined, "its type ", quote(descr),
          " is not one of plain numbers or text. Save it again with a numeric dtype");
  const uint64_t stored = size - std::min<uint64_t>(size, data_offset);
  const auto count = static_cast<uint64_t>(element_count(shape));
  require(size >= data_offset && stored % item_size == 0 && stored / item_size == count,
          "it is cut short or damaged: its header says ", type, ' ', shape, ", but ", stored,
          " bytes follow");
}

NpyHeader parse_npy_header(std::string_view bytes) {
  require(bytes.starts_with(kMagic), "it is not an npy file");
  const uint64_t version = read_number(bytes, kMagic.size(), 1);
  require(version >= 1 && version <= 3, "npy version ", version, " is not known");
  const size_t length_size = version == 1 ? 2 : 4;
  const size_t start = kMagic.size() + 2 + length_size;
  NpyHeader header;
  header.data_offset = start + read_number(bytes, start - length_size, length_size);
  require(header.data_offset <= kLongestNpyHeader, "its npy header is too long");
  const std::string_view dict = slice(bytes, start, header.data_offset - start);
  parse_type(value_of(dict, "descr"), header);
  header.fortran_order = value_of(dict, "fortran_order").starts_with("True");
  header.shape = parse_shape(value_of(dict, "shape"));
  return header;
}

Tensor read_npy_rows(const NpyHeader& header, std::string_view bytes, int64_t first,
                     int64_t count) {
  header.check_file_size(bytes.size());
  Shape shape = header.shape;
  const int64_t rows = shape.empty() ? 1 : std::exchange(shape[0], count);
  require(first >= 0 && count <= rows - first, "it has only ", counted(rows, "row"));
  const int64_t size = element_count(shape) * static_cast<int64_t>(header.item_size);
  const char* elements = bytes.data() + header.data_offset;
  const bool is_swapped = header.descr[0] == '>';
  const bool is_text = header.type == DataType::kString;
  if (size == 0) return is_text ? Tensor::of_strings(shape, {}) : Tensor::zeros(header.type, shape);
  const std::string_view in_order(elements + size / count * first, size);
  if (!header.fortran_order && !is_swapped && !is_text) {
    return Tensor::copy_of(header.type, shape, in_order);
  }
  Tensor raw = Tensor::uninitialized(DataType::kUint8, {size});
  if (header.fortran_order) {
    gather_fortran(header, elements + first * header.item_size, shape, raw.mutable_bytes());
  } else {
    std::ranges::copy(in_order, raw.mutable_bytes());
  }
  if (is_swapped) swap_byte_order(header, raw);
  return is_text ? parse_strings(header, shape, raw.bytes())
                 : Tensor::copy_of(header.type, shape, raw.bytes());
}

Tensor read_npy_elements(NpyHeader header, FunctionRef<void(std::span<char>)> fill) {
  const bool is_plain =
      !header.fortran_order && header.descr[0] != '>' && header.type != DataType::kString;
  const int64_t size = element_count(header.shape) * static_cast<int64_t>(header.item_size);
  Tensor stored = is_plain ? Tensor::uninitialized(header.type, header.shape)
                           : Tensor::uninitialized(DataType::kUint8, {size});
  fill({stored.mutable_bytes(), stored.bytes().size()});
  if (is_plain) return stored;
  header.data_offset = 0;
  return read_npy_rows(header, stored.bytes(), 0, header.shape.empty() ? 1 : header.shape[0]);
}

Tensor parse_npy(std::string_view bytes) {
  const NpyHeader header = parse_npy_header(bytes);
  return read_npy_rows(header, bytes, 0, header.shape.empty() ? 1 : header.shape[0]);
}

NpyParts format_npy(const Tensor& tensor) {
  if (tensor.type() == DataType::kString) {
    const Tensor rows = pad_strings(tensor.strings());
    return {format_head(cat('U', rows.dim(1)), tensor.shape()), rows};
  }
  for (const auto& [code, type] : kTypeCodes) {
    if (type == tensor.type()) return {format_head(code, tensor.shape()), tensor};
  }
  return format_npy(tensor.cast(bit_width(tensor.type()) < 8 ? DataType::kInt8 : DataType::kFloat));
}

}  // namespace onnxquant
