#include "element_copy.h"

#include <algorithm>

#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

constexpr int64_t kElementsPerTask = 1 << 17;
constexpr int64_t kTile = 16;

struct Axis {
  int64_t length = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Drops the axes of length 1 and joins neighbours that are contiguous in the source.
std::vector<Axis> merged_axes(const Shape& shape, const Shape& strides) {
  const Shape result_strides = strides_of(shape);
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Axis axis{shape[i], strides[i], result_strides[i]};
    if (!axes.empty() && axes.back().from == axis.from * axis.length) {
      axis.length *= axes.back().length;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

// Copies a plane whose columns are contiguous in the result.
template <size_t kBytes>
void copy_plane(char* to, const char* from, Axis rows, Axis columns) {
  constexpr auto kSize = static_cast<int64_t>(kBytes);
  if (columns.from == 1) {
    for (int64_t row = 0; row < rows.length; ++row) {
      copy_bytes(to + row * rows.to * kSize, from + row * rows.from * kSize,
                 columns.length * kSize);
    }
    return;
  }
  // A transpose goes by tiles, so that each cache line is used up while it is there.
  const int64_t width = rows.from == 1 && columns.from != 0 ? kTile : columns.length;
  for (int64_t top = 0; top < rows.length; top += kTile) {
    for (int64_t left = 0; left < columns.length; left += width) {
      const int64_t count = std::min(width, columns.length - left);
      for (int64_t row = top; row < std::min(top + kTile, rows.length); ++row) {
        char* out = to + (row * rows.to + left) * kSize;
        const char* in = from + (row * rows.from + left * columns.from) * kSize;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) {
          std::memcpy(out + i * kSize, in + i * columns.from * kSize, kBytes);
        }
      }
    }
  }
}

auto plane_copier(int64_t bytes) {
  if (bytes <= 2) return bytes == 1 ? copy_plane<1> : copy_plane<2>;
  return bytes == 4 ? copy_plane<4> : bytes == 8 ? copy_plane<8> : copy_plane<16>;
}

void copy_axes(Tensor& result, const char* from, std::vector<Axis> axes) {
  const auto take = [&](std::vector<Axis>::iterator position) {
    const Axis axis = *position;
    axes.erase(position);
    return axis;
  };
  const Axis columns = axes.empty() ? Axis{} : take(axes.end() - 1);
  const auto contiguous = std::ranges::find(axes, 1, &Axis::from);
  const Axis rows =
      axes.empty() ? Axis{} : take(contiguous != axes.end() ? contiguous : axes.end() - 1);

  const int64_t bytes = element_bytes(result);
  const auto copy = plane_copier(bytes);
  const int64_t band = std::min(rows.length, std::max(kTile, kElementsPerTask / columns.length));
  const int64_t bands = (rows.length + band - 1) / band;
  const int64_t planes = result.size() / (rows.length * columns.length);
  const int64_t grain = std::max<int64_t>(1, kElementsPerTask / (band * columns.length));
  parallel_for(planes * bands, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t top = task % bands * band;
      int64_t read = top * rows.from;
      int64_t written = top * rows.to;
      int64_t plane = task / bands;
      for (size_t i = axes.size(); i-- > 0; plane /= axes[i].length) {
        read += plane % axes[i].length * axes[i].from;
        written += plane % axes[i].length * axes[i].to;
      }
      copy(result.mutable_bytes() + written * bytes, from + read * bytes,
           {std::min(band, rows.length - top), rows.from, rows.to}, columns);
    }
  });
}

Tensor move_strings(std::span<const Tensor> sources,
                    FunctionRef<Tensor(std::span<const Tensor>)> move) {
  const std::string empty;
  std::vector<const std::string*> table{&empty};
  std::vector<Tensor> numbered;
  for (const Tensor& source : sources) {
    Tensor& numbers =
        numbered.emplace_back(Tensor::uninitialized(DataType::kInt64, source.shape()));
    for (int64_t i = 0; i < source.size(); ++i) {
      numbers.mutable_data<int64_t>()[i] = std::ssize(table);
      table.push_back(&source.strings()[i]);
    }
  }
  const Tensor moved = move(numbered);
  std::vector<std::string> strings;
  for (const int64_t number : moved.values<int64_t>()) strings.push_back(*table[number]);
  return Tensor::of_strings(moved.shape(), std::move(strings));
}

}  // namespace

Tensor move_elements(std::span<const Tensor> sources,
                     FunctionRef<Tensor(std::span<const Tensor>)> move) {
  const DataType type = sources.front().type();
  for (const Tensor& source : sources) {
    require(source.type() == type, "the inputs have different types: ", type, " and ",
            source.type());
  }
  if (type == DataType::kString) return move_strings(sources, move);
  if (bit_width(type) >= 8 && bit_width(type) % 8 == 0) return move(sources);
  std::vector<Tensor> unpacked;
  for (const Tensor& source : sources) unpacked.push_back(source.cast(DataType::kInt8));
  return move(unpacked).cast(type);
}

Tensor copy_strided(const Tensor& source, Shape shape, const Shape& strides, int64_t offset) {
  const int64_t size = element_count(shape);
  const std::vector<Axis> axes = size == 0 ? std::vector<Axis>{} : merged_axes(shape, strides);
  if (size == source.size() && (axes.empty() || (axes.size() == 1 && axes[0].from == 1))) {
    return source.reshaped(std::move(shape));
  }
  return move_elements({&source, 1}, [&](std::span<const Tensor> sources) {
    Tensor result = Tensor::uninitialized(sources[0].type(), shape);
    if (size > 0)
      copy_axes(result, sources[0].bytes().data() + offset * element_bytes(result), axes);
    return result;
  });
}

}  // namespace onnxquant
