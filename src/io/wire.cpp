#include "wire.h"

#include <bit>
#include <cstring>

namespace onnxquant {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX files are little-endian");

constexpr std::string_view kEndsEarly = "it ends in the middle of a record";
constexpr std::string_view kMalformed = "its bytes do not follow the format";

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    require<WireError>(!rest.empty(), kEndsEarly);
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7fu} << shift;
    if (byte < 0x80) return value;
  }
  fail<WireError>(kMalformed);
}

std::string_view take_bytes(std::string_view& rest, uint64_t count) {
  require<WireError>(count <= rest.size(), kEndsEarly);
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::string_view take_payload(std::string_view& rest, uint64_t encoding) {
  const std::string_view start = rest;
  switch (encoding) {
    case Field::kVarint:
      take_varint(rest);
      return start.substr(0, start.size() - rest.size());
    case Field::kFixed64:
      return take_bytes(rest, 8);
    case Field::kDelimited:
      return take_bytes(rest, take_varint(rest));
    case Field::kFixed32:
      return take_bytes(rest, 4);
    default:
      fail<WireError>(kMalformed);
  }
}

}  // namespace

int64_t Field::integer() const {
  require<WireError>(encoding == kVarint, kMalformed);
  std::string_view rest = payload;
  return static_cast<int64_t>(take_varint(rest));
}

std::string_view Field::bytes() const {
  require<WireError>(encoding == kDelimited, kMalformed);
  return payload;
}

void Field::for_each_integer(FunctionRef<void(int64_t)> visit) const {
  for (std::string_view rest = encoding == kVarint ? payload : bytes(); !rest.empty();) {
    visit(static_cast<int64_t>(take_varint(rest)));
  }
}

void Field::append_to(std::vector<int64_t>& integers) const {
  for_each_integer([&](int64_t value) { integers.push_back(value); });
}

void Field::append_to(std::vector<float>& floats) const {
  for (std::string_view rest = encoding == kFixed32 ? payload : bytes(); !rest.empty();) {
    std::memcpy(&floats.emplace_back(), take_bytes(rest, sizeof(float)).data(), sizeof(float));
  }
}

void for_each_field(std::string_view message, FunctionRef<void(const Field&)> visit) {
  while (!message.empty()) {
    const std::string_view start = message;
    const uint64_t tag = take_varint(message);
    require<WireError>(tag >> 3 != 0 && tag <= UINT32_MAX, kMalformed);
    const std::string_view payload = take_payload(message, tag & 7);
    visit({static_cast<int>(tag >> 3), static_cast<Field::Encoding>(tag & 7), payload,
           start.substr(0, start.size() - message.size())});
  }
}

void Message::add_integer(int number, int64_t value) {
  append_varint(number << 3 | Field::kVarint);
  append_varint(value);
}

void Message::add_float(int number, float value) {
  append_varint(number << 3 | Field::kFixed32);
  append({reinterpret_cast<const char*>(&value), sizeof value});
}

void Message::add_bytes(int number, std::string_view bytes) {
  append_header(number, bytes.size());
  append(bytes);
}

void Message::add_view(int number, std::string_view bytes) {
  append_header(number, bytes.size());
  append_view(bytes);
}

void Message::add_message(int number, const Message& message) {
  append_header(number, message.size_);
  for (const View& view : message.views_) {
    views_.push_back({copied_.size() + view.position, view.bytes});
  }
  copied_ += message.copied_;
  size_ += message.size_;
}

void Message::append(std::string_view bytes) {
  copied_ += bytes;
  size_ += bytes.size();
}

void Message::append_view(std::string_view bytes) {
  // Each view costs a system call when it is written.
  constexpr size_t kSmallestView = 4096;
  if (bytes.size() < kSmallestView) return append(bytes);
  views_.push_back({copied_.size(), bytes});
  size_ += bytes.size();
}

void Message::write(FunctionRef<void(std::string_view)> sink) const {
  const std::string_view copied = copied_;
  size_t written = 0;
  for (const View& view : views_) {
    sink(copied.substr(written, view.position - written));
    sink(view.bytes);
    written = view.position;
  }
  sink(copied.substr(written));
}

std::string Message::to_string() const {
  std::string bytes;
  write([&](std::string_view part) { bytes += part; });
  return bytes;
}

void Message::append_varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7, ++size_) copied_ += static_cast<char>(value | 0x80);
  copied_ += static_cast<char>(value);
  ++size_;
}

void Message::append_header(int number, uint64_t length) {
  append_varint(number << 3 | Field::kDelimited);
  append_varint(length);
}

}  // namespace onnxquant
