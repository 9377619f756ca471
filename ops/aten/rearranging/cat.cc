#include <cstdint>

#include "core/plugin/export.h"
#include "ops/lib/common/memory_format.h"
#include "ops/lib/common/promotion.h"

namespace cardless {
namespace {

// PyTorch lets an empty vector be concatenated with tensors of any shape.
bool IsSkipped(Layout tensor) {
  return tensor.rank() == 1 && tensor.size(0) == 0;
}

struct Cat {
  static constexpr auto kOp = "aten::cat";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, List<Tensor> tensors, int64_t dim) {
    if (tensors.size() == 0)
      call.Fail(kCardlessValueError, "expected a non-empty list of Tensors");
    call.CheckApart();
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
