// The vendor's slicing, broadcasting and padding. Each returns a copy, never a
// view.

#include <algorithm>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

Tensor CopyOf(Call call, Tensor view) {
  return call.Copy(call.Result(0, view.dtype(), view.sizes()), view);
}

struct Slice {
  static constexpr auto kOp = "npu::npu_slice";
  static constexpr auto kSignature =
      "(Tensor self, int[] offsets, int[] size) -> Tensor";
  static constexpr auto kSizes = "size";
  static Tensor Plan(Call call, Tensor self, const Shape& offsets,
                     const Shape& size) {
    call.Check(offsets.size() == self.rank() && size.size() == self.rank(),
               "`offsets` and `size` need a number for each of ", self.rank(),
               " dimensions, but are ", offsets, " and ", size);
    for (int dim = 0; dim < self.rank(); ++dim) {
      AcceptRange(call, "offsets", offsets[dim], 0, self.size(dim));
      AcceptRange(call, "size", size[dim], 0, self.size(dim) - offsets[dim]);
      self = self.Narrow(dim, offsets[dim], size[dim]);
    }
    return CopyOf(call, self);
  }
};

struct SliceOut : Slice {
  static constexpr auto kOp = "npu::npu_slice.out";
  static constexpr auto kSignature =
      "(Tensor self, int[] offsets, int[] size, *, Tensor(a!) out) -> "
      "Tensor(a!)";
};

// A Python subscript, encoded as in TensorFlow's strided_slice. Bit i of the
// five masks says, in turn, that item i has no start, has no end, is `...`, is
// None, or is the single index `begin[i]`.
struct Indexing {
  static constexpr auto kOp = "npu::npu_indexing";
  static constexpr auto kSignature =
      "(Tensor self, int[] begin, int[] end, int[] strides, int begin_mask=0, "
      "int end_mask=0, int ellipsis_mask=0, int new_axis_mask=0, "
      "int shrink_axis_mask=0) -> Tensor";
  static constexpr auto kSizes = "fixed(self)";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Shape, begin);
    CARDLESS_ARGUMENT(Shape, end);
    CARDLESS_ARGUMENT(Shape, strides);
    CARDLESS_ARGUMENT(uint64_t, begin_mask);
    CARDLESS_ARGUMENT(uint64_t, end_mask);
    CARDLESS_ARGUMENT(uint64_t, ellipsis_mask);
    CARDLESS_ARGUMENT(uint64_t, new_axis_mask);
    CARDLESS_ARGUMENT(uint64_t, shrink_axis_mask);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    Tensor self = in.self;
    const int items = in.begin.size();
    call.Check(in.end.size() == items && in.strides.size() == items,
               "`begin`, `end` and `strides` need the same length");
    call.Check((in.ellipsis_mask & (in.ellipsis_mask - 1)) == 0,
               "`ellipsis_mask` may have one bit at most");
    int unnamed = self.rank();
    for (int i = 0; i < items; ++i)
      unnamed -= ((in.ellipsis_mask | in.new_axis_mask) >> i & 1) == 0;
    call.Check(unnamed >= 0, "too many indices for the shape ", self.sizes());

    for (int i = 0, dim = 0; i < items; ++i) {
      const auto has = [i](uint64_t mask) { return (mask >> i & 1) != 0; };
      call.Check(in.strides[i] != 0 && in.strides[i] != INT64_MIN,
                 "`strides` has ", in.strides[i], ", which is no step");
      if (has(in.ellipsis_mask)) {
        dim += unnamed;
      } else if (has(in.new_axis_mask)) {
        self = self.Unsqueeze(dim++);
      } else if (has(in.shrink_axis_mask)) {
        self = Invoke(call, "aten::select.int", self, dim, in.begin[i]);
      } else {
        // PyTorch has no negative steps, so such a slice is taken from the
        // flipped tensor.
        const bool mirrored = in.strides[i] < 0;
        if (mirrored) self = Invoke(call, "aten::flip", self, Shape{dim});
        const auto place = [&](int64_t at) { return mirrored ? ~at : at; };
        const int64_t step = mirrored ? -in.strides[i] : in.strides[i];
        self = Invoke(call, "aten::slice.Tensor", self, dim,
                      has(in.begin_mask) ? 0 : place(in.begin[i]),
                      has(in.end_mask) ? INT64_MAX : place(in.end[i]),
                      std::min(step, self.size(dim) + 1));
        ++dim;
      }
    }
    return CopyOf(call, self);
  }
};

struct IndexingOut : Indexing {
  static constexpr auto kOp = "npu::npu_indexing.out";
  static constexpr auto kSignature =
      "(Tensor self, int[] begin, int[] end, int[] strides, int begin_mask=0, "
      "int end_mask=0, int ellipsis_mask=0, int new_axis_mask=0, "
      "int shrink_axis_mask=0, *, Tensor(a!) out) -> Tensor(a!)";
};

struct Broadcast {
  static constexpr auto kOp = "npu::npu_broadcast";
  static constexpr auto kSignature = "(Tensor self, int[] size) -> Tensor";
  static constexpr auto kSizes = "size";
  static Tensor Plan(Call call, Tensor self, const Shape& size) {
    for (const int64_t length : size) AcceptRange(call, "size", length, 0);
    return CopyOf(call, self.Expand(size));
  }
};

struct BroadcastOut : Broadcast {
  static constexpr auto kOp = "npu::npu_broadcast.out";
  static constexpr auto kSignature =
      "(Tensor self, int[] size, *, Tensor(a!) out) -> Tensor(a!)";
};

// The (before, after) pairs of `paddings` start at the first dimension, whereas
// PyTorch's start at the last.
struct Pad {
  static constexpr auto kOp = "npu::npu_pad";
  static constexpr auto kSignature = "(Tensor input, int[] paddings) -> Tensor";
  static constexpr auto kSizes =
      "[size + sum(paddings[2 * dim : 2 * dim + 2]) for dim, size in "
      "enumerate(input.shape)]";
  static Tensor Plan(Call call, Tensor input, const Shape& paddings) {
    call.Check(paddings.size() <= 2 * input.rank(), "`paddings` is ", paddings,
               ", which is too long for the shape ", input.sizes());
    Shape reversed = Shape::Filled(2 * input.rank(), 0);
    for (int i = 0; i < paddings.size(); ++i) {
      AcceptRange(call, "paddings", paddings[i], INT32_MIN, INT32_MAX);
      reversed[-1 - (i ^ 1)] = paddings[i];
    }
    return Invoke(call, "aten::constant_pad_nd", input, reversed);
  }
};

}  // namespace

CARDLESS_EXPORT(Slice, SliceOut, Indexing, IndexingOut, Broadcast, BroadcastOut,
                Pad);

}  // namespace cardless
