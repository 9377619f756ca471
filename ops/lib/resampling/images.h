// Converts batches of 1-D, 2-D and 3-D images to the one layout that the image
// kernels handle. That layout is a "block": a contiguous tensor of [planes,
// depth, height, width, lanes]. The channels are the lanes in the channels-last
// format, and otherwise count among the planes.

#ifndef CARDLESS_OPS_LIB_RESAMPLING_IMAGES_H_
#define CARDLESS_OPS_LIB_RESAMPLING_IMAGES_H_

#include <cstdint>

#include "core/plugin/kernel.h"          // IWYU pragma: export
#include "ops/lib/common/list_length.h"  // IWYU pragma: export
#include "ops/lib/common/memory_format.h"
#include "ops/lib/common/wide_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Computes the dense tensor `result` in the dtype `type`, and returns it.
// Unless it is empty, `queue(tensor)` is called to fill a tensor of that dtype
// with the same strides.
Tensor ComputeAs(Call call, Dtype type, Tensor result, auto queue) {
  if (result.numel() == 0) return result;
  const bool casts = type != result.dtype();
  const Tensor wide =
      casts ? call.Temporary(type, result.sizes(), result.strides()) : result;
  queue(wide);
  return casts ? call.Copy(result, wide) : result;
}

// Checks that `input` has an optional batch dimension, then channels, then
// `dims` spatial dimensions. Only the batch may be empty, and the channels too
// if `needs_channels` is false.
inline void CheckImages(Call call, Layout input, int dims,
                        bool needs_channels = true) {
  const int batch = input.rank() - dims - 1;
  call.Check(
      (batch == 0 || batch == 1) &&
          input.sizes().From(needs_channels ? batch : batch + 1).Product() > 0,
      "Expected ", dims + 1, "D or ", dims + 2,
      "D (batch mode) tensor with optional 0 dim batch size for input, but "
      "got: ",
      input.sizes());
}

// Returns `sizes` with its trailing elements replaced by `last`.
inline Shape Resized(const Shape& sizes, const Shape& last) {
  return sizes.First(sizes.size() - last.size()) + last;
}

// Creates the tensors of one call, all in the same memory format.
class Images {
 public:
  // Uses the memory format of `like`, or the contiguous format if it is absent.
  Images(Call call, int dims, Layout like = Layout())
      : call_(call),
        dims_(dims),
        channels_last_(like && like.rank() == dims + 2 &&
                       IsChannelsLast(like)) {}

  Tensor Result(int result, Dtype dtype, const Shape& sizes) const {
    return call_.Result(result, dtype, sizes,
                        channels_last_ ? Strides(sizes) : Shape());
  }

  // Returns a block view of a tensor that is dense in this memory format.
  Tensor AsBlock(Tensor dense) const {
    const int first = dense.rank() - dims_;
    const Shape sizes =
        Shape{dense.sizes().First(channels_last_ ? 1 : first).Product()} +
        Shape::Filled(3 - dims_, 1) + dense.sizes().From(first) +
        Shape{channels_last_ ? dense.size(1) : 1};
    return dense.Strided(sizes, sizes.ContiguousStrides());
  }

  // Returns any tensor as a block of `dtype`, and copies it if necessary.
  Tensor Read(Tensor tensor, Dtype dtype) const {
    if (tensor.dtype() == dtype && IsDense(tensor)) return AsBlock(tensor);
    return AsBlock(call_.Copy(Result(-1, dtype, tensor.sizes()), tensor));
  }

  // Allocates and returns the first result, which has the dtype of `input`.
  // Unless it is empty, `queue(from, to)` is called with blocks of `type` for
  // the input and the result.
  Tensor Transform(Tensor input, const Shape& sizes, Dtype type,
                   auto queue) const {
    return ComputeAs(call_, type, Result(0, input.dtype(), sizes),
                     [&](Tensor to) { queue(Read(input, type), AsBlock(to)); });
  }

 private:
  Shape Strides(const Shape& sizes) const {
    return channels_last_ ? ChannelsLastStrides(sizes)
                          : sizes.ContiguousStrides();
  }

  bool IsDense(Layout tensor) const {
    const Shape dense = Strides(tensor.sizes());
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (tensor.size(dim) > 1 && tensor.stride(dim) != dense[dim])
        return false;
    }
    return true;
  }

  Call call_;
  int dims_;
  bool channels_last_;
};

// A kernel's view of a block. A row has `width` pixels of `lanes` elements
// each.
template <typename T>
struct Block {
  // The conversion is implicit so that a kernel can take a Block as a
  // parameter.
  // NOLINTNEXTLINE(google-explicit-constructor)
  Block(const CardlessTensor* abi)
      : data(static_cast<T*>(abi->data)),
        planes(abi->sizes[0]),
        depth(abi->sizes[1]),
        height(abi->sizes[2]),
        width(abi->sizes[3]),
        lanes(abi->sizes[4]) {}

  int64_t rows() const { return planes * depth * height; }
  int64_t row_size() const { return width * lanes; }
  int64_t pixels() const { return depth * height * width; }
  int64_t plane_size() const { return pixels() * lanes; }

  T* Plane(int64_t plane) const { return data + plane * plane_size(); }
  T* RowAt(int64_t row) const { return data + row * row_size(); }
  int64_t RowIndex(int64_t plane, int64_t z, int64_t y) const {
    return (plane * depth + z) * height + y;
  }

  // Returns a block of one plane at `elements`, with as many pixels as this
  // one.
  Block OnePlane(T* elements, int64_t pixel_lanes) const {
    Block block = *this;
    block.data = elements;
    block.planes = 1;
    block.lanes = pixel_lanes;
    return block;
  }

  T* data;
  int64_t planes;
  int64_t depth;
  int64_t height;
  int64_t width;
  int64_t lanes;
};

// Estimates how many elements are read and written for one row of `output`.
int64_t RowCost(const auto& input, const auto& output) {
  return output.row_size() +
         input.plane_size() / (output.depth * output.height);
}

// Steps through the rows of a block, and tracks their coordinates without a
// division at each step.
struct RowCursor {
  template <typename T>
  RowCursor(const Block<T>& block, int64_t row)
      : depth(block.depth),
        height(block.height),
        row(row),
        plane(row / height / depth),
        z(row / height % depth),
        y(row % height) {}

  void Advance() {
    ++row;
    if (++y < height) return;
    y = 0;
    if (++z < depth) return;
    z = 0;
    ++plane;
  }

  int64_t depth;
  int64_t height;
  int64_t row;
  int64_t plane;
  int64_t z;
  int64_t y;
};

template <typename T>
void Clear(T* elements, int64_t count) {
  __builtin_memset(static_cast<void*>(elements), 0, count * sizeof(T));
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_RESAMPLING_IMAGES_H_
