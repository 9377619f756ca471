#include <array>
#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/rearranging/splice.h"
#include "ops/lib/common/memory_format.h"
#include "ops/lib/common/promotion.h"

namespace cardless {
namespace {

// PyTorch lets an empty vector be concatenated with tensors of any shape.
bool IsSkipped(Layout tensor) {
  return tensor.rank() == 1 && tensor.size(0) == 0;
}

// Neighboring tensors that have long dense rows share a launch. The others are
// copied one by one.
void Concatenate(Call call, Tensor result, int axis, List<Tensor> tensors) {
  // A memcpy of fewer bytes is slower than a strided copy.
  constexpr int64_t kShortestRow = 32;
  std::array<Tensor, kMostSpliced> pieces;
  int waiting = 0;
  int64_t begin = 0;
  int64_t end = 0;
  const auto flush = [&] {
    if (waiting > 0)
      Splice(call, result.Narrow(axis, begin, end - begin), axis, pieces);
    pieces = {};
    waiting = 0;
    begin = end;
  };
  const int64_t slice_bytes =
      result.sizes().From(axis + 1).Product() * SizeOf(result.dtype());
  const bool is_dense = HasDenseRows(result, axis);
  for (int i = 0; i < tensors.size(); ++i) {
    const Tensor piece = tensors[i];
    if (piece.numel() == 0) continue;
    const int64_t size = piece.size(axis);
    if (is_dense && piece.dtype() == result.dtype() &&
        size * slice_bytes >= kShortestRow && HasDenseRows(piece, axis)) {
      pieces[waiting++] = piece;
      end += size;
      if (waiting == kMostSpliced) flush();
    } else {
      flush();
      call.Copy(result.Narrow(axis, end, size), piece);
      begin = end += size;
    }
  }
  flush();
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
    if (result.numel() > 0) Concatenate(call, result, axis, tensors);
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Cat);

}  // namespace cardless
