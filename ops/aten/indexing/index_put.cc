#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/aten/indexing/accumulate.h"
#include "ops/aten/indexing/subscript.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
namespace {

// If the only index is a mask, as in `x[:, mask]`, this returns the mask in a
// shape that broadcasts over `self`. Otherwise it returns an absent tensor.
Tensor OnlyMask(Call call, Tensor self, List<Tensor> indices) {
  const int dim = indices.size() - 1;
  for (int i = 0; i < dim; ++i) {
    if (indices[i]) return {};
  }
  const Tensor mask = dim < 0 ? Tensor() : indices[dim];
  if (!mask || !IsMask(mask) || dim + mask.rank() > self.rank()) return {};
  Subscript::CheckMaskFits(call, self, dim, mask);
  const Shape sizes =
      mask.sizes() + Shape::Filled(self.rank() - dim - mask.rank(), 1);
  return Subscript::BoolMask(call, mask)
      .Strided(sizes, sizes.ContiguousStrides());
}

struct IndexPut {
  static constexpr auto kOp = "aten::_index_put_impl_";
  static constexpr auto kHostArguments = "indices";
  // The flag covers every call, so sums made with `accumulate` are not
  // saturated either.
  static constexpr bool kOnlyMoves = true;
  // The indices are checked even if the caller sets `unsafe`.
  static Tensor Plan(Call call, Tensor self, List<Tensor> indices,
                     Tensor values, bool accumulate, bool /*unsafe*/) {
    if (!accumulate && values.numel() == 1) {
      // Using masked_fill_ saves the host from waiting for a count of the mask.
      if (const Tensor mask = OnlyMask(call, self, indices)) {
        Invoke(call, "aten::masked_fill_.Tensor", self, mask,
               values.Arrange({}));
        return self;
      }
    }
    call.CheckApart();
    const Selection selection = Subscript(call, self, indices).Select();
    bool fits = values.rank() <= selection.sizes.size();
    for (int dim = -values.rank(); dim < 0 && fits; ++dim)
      fits = values.size(dim) == 1 || values.size(dim) == selection.sizes[dim];
    call.Check(fits, "shape mismatch: value tensor of shape ", values.sizes(),
               " cannot be broadcast to indexing result of shape ",
               selection.sizes);
    call.Check(values.dtype() == self.dtype(),
               "Index put requires the source and destination dtypes match, "
               "got ",
               self.dtype(), " for the destination and ", values.dtype(),
               " for the source");
    values = Uploaded(call, values);
    return accumulate ? Scatter<Accumulate>(call, selection, self, values)
                      : Scatter(call, selection, self, values);
  }
};

}  // namespace

CARDLESS_EXPORT(IndexPut);

}  // namespace cardless
