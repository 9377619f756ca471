#include <cstdint>

#include "core/plugin/export.h"

namespace cardless {
namespace {

struct Cat {
  static constexpr auto kOp = "aten::cat";
  static Tensor Plan(Call call, List<Tensor> tensors, int64_t dim) {
    call.Check(tensors.size() > 0, "expected a non-empty list of Tensors");
    // A vector of no elements goes with any shape.
    const auto is_skipped = [](Tensor tensor) {
      return tensor.sizes() == Shape{0};
    };
    Tensor model = tensors[0];
    if (const Tensor out = call.Destination();
        out && out.dtype() != model.dtype())
      call.Decline("its plugin does not cast");
    for (int i = 0; i < tensors.size(); ++i) {
      call.Check(tensors[i].rank() > 0, "zero-dimensional tensor (at position ",
                 i, ") cannot be concatenated");
      if (tensors[i].dtype() != model.dtype())
        call.Decline("its plugin takes tensors of one dtype");
      if (is_skipped(model)) model = tensors[i];
    }
    if (is_skipped(model)) return call.Result(0, model.dtype(), {0});

    const int axis = call.WrapDim(dim, model.rank());
    Shape sizes = model.sizes();
    sizes[axis] = 0;
    for (int i = 0; i < tensors.size(); ++i) {
      if (is_skipped(tensors[i])) continue;
      Shape expected = sizes;
      if (tensors[i].rank() == model.rank())
        expected[axis] = tensors[i].size(axis);
      call.Check(tensors[i].sizes() == expected,
                 "Sizes of tensors must match except in dimension ", axis,
                 ", but got ", model.sizes(), " and, for tensor number ", i,
                 ", ", tensors[i].sizes());
      sizes[axis] += expected[axis];
    }

    const Tensor result = call.Result(0, model.dtype(), sizes);
    int64_t start = 0;
    for (int i = 0; i < tensors.size(); ++i) {
      if (is_skipped(tensors[i])) continue;
      call.Copy(result.Narrow(axis, start, tensors[i].size(axis)), tensors[i]);
      start += tensors[i].size(axis);
    }
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Cat);

}  // namespace cardless
