#include <cstdint>

#include "core/plugin/export.h"
#include "ops/indexing/promotion.h"

namespace cardless {
namespace {

// The dimensions of a channels-last tensor of `rank`, innermost first.
Shape ChannelsLastOrder(int rank) {
  Shape order = {1};
  for (int dim = rank - 1; dim > 1; --dim) order.push_back(dim);
  return order + Shape{0};
}

// Where the strides fit both layouts, it counts as contiguous.
bool IsChannelsLast(Layout tensor) {
  if (tensor.rank() != 4 && tensor.rank() != 5) return false;
  if (tensor.numel() == 0 || tensor.stride(1) == 0) return false;
  int64_t extent = 0;
  for (const int64_t dim : ChannelsLastOrder(tensor.rank())) {
    const int64_t stride = tensor.stride(static_cast<int>(dim));
    if (stride < extent || (dim == 0 && extent == tensor.stride(1)))
      return false;
    extent = stride * tensor.size(static_cast<int>(dim));
  }
  return true;
}

Shape ChannelsLastStrides(const Shape& sizes) {
  Shape strides = sizes;
  int64_t stride = 1;
  for (const int64_t dim : ChannelsLastOrder(sizes.size())) {
    strides[static_cast<int>(dim)] = stride;
    stride *= sizes[static_cast<int>(dim)];
  }
  return strides;
}

// A vector of no elements goes with any shape.
bool IsSkipped(Layout tensor) {
  return tensor.rank() == 1 && tensor.size(0) == 0;
}

struct Cat {
  static constexpr auto kOp = "aten::cat";
  static Tensor Plan(Call call, List<Tensor> tensors, int64_t dim) {
    if (tensors.size() == 0)
      call.Fail(kCardlessValueError, "expected a non-empty list of Tensors");
    Tensor model = tensors[0];
    Dtype dtype = kCardlessBool;
    bool channels_last = true;
    for (int i = 0; i < tensors.size(); ++i) {
      call.Check(tensors[i] && tensors[i].rank() > 0,
                 "zero-dimensional tensor (at position ", i,
                 ") cannot be concatenated");
      dtype = PromotedDtype(dtype, tensors[i].dtype());
      channels_last = channels_last && IsChannelsLast(tensors[i]);
      if (IsSkipped(model)) model = tensors[i];
    }
    if (const Tensor out = call.Destination()) {
      if (CategoryOf(out.dtype()) < CategoryOf(dtype)) {
        call.Fail(kCardlessTypeError,
                  "input types can't be cast to the desired output type ",
                  out.dtype());
      }
      dtype = out.dtype();
    }
    if (IsSkipped(model)) return call.Result(0, dtype, {0});

    const int axis = call.WrapDim(dim, model.rank());
    Shape sizes = model.sizes();
    sizes[axis] = 0;
    for (int i = 0; i < tensors.size(); ++i) {
      if (IsSkipped(tensors[i])) continue;
      call.Check(tensors[i].rank() == model.rank(),
                 "Tensors must have same number of dimensions: got ",
                 model.rank(), " and ", tensors[i].rank());
      Shape expected = sizes;
      expected[axis] = tensors[i].size(axis);
      call.Check(tensors[i].sizes() == expected,
                 "Sizes of tensors must match except in dimension ", axis,
                 ", but got ", model.sizes(), " and, for tensor number ", i,
                 ", ", tensors[i].sizes());
      call.Check(expected[axis] <= INT64_MAX - sizes[axis],
                 "the result's size overflows");
      sizes[axis] += expected[axis];
    }

    const Tensor result = call.Result(
        0, dtype, sizes, channels_last ? ChannelsLastStrides(sizes) : Shape());
    int64_t start = 0;
    for (int i = 0; i < tensors.size(); ++i) {
      if (IsSkipped(tensors[i])) continue;
      call.Copy(result.Narrow(axis, start, tensors[i].size(axis)), tensors[i]);
      start += tensors[i].size(axis);
    }
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Cat);

}  // namespace cardless
