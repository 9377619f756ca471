#include <cstdint>

#include "core/plugin/export.h"

namespace cardless {
namespace {

Tensor RollInto(Call call, Tensor to, Tensor from, int dim, int64_t shift) {
  const int64_t size = from.size(dim);
  const int64_t wrapped = shift % size + (shift % size < 0 ? size : 0);
  const int64_t kept = size - wrapped;
  call.Copy(to.Narrow(dim, wrapped, kept), from.Narrow(dim, 0, kept));
  call.Copy(to.Narrow(dim, 0, wrapped), from.Narrow(dim, kept, wrapped));
  return to;
}

struct Roll {
  static constexpr auto kOp = "aten::roll";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, const Shape& shifts,
                     const Shape& dims) {
    call.Check(shifts.size() > 0, "`shifts` required");
    const bool is_flat = dims.size() == 0 && shifts.size() == 1;
    call.Check(is_flat || shifts.size() == dims.size(),
               "shifts and dimensions must align. shifts: ", shifts.size(),
               ", dims: ", dims.size());
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    if (self.numel() == 0) return result;
    if (is_flat) {
      RollInto(call, call.Flatten(result), call.Flatten(self), 0, shifts[0]);
      return result;
    }
    if (self.rank() == 0) {
      call.Fail(kCardlessIndexError, "Dimension specified as ", dims[0],
                " but tensor has no dimensions");
    }
    // The rolls alternate between two tensors, such that the last one writes
    // the result.
    const Tensor spare =
        dims.size() > 1 ? call.Temporary(self.dtype(), self.sizes()) : Tensor();
    for (int i = 0; i < dims.size(); ++i) {
      self = RollInto(call, (dims.size() - i) % 2 == 1 ? result : spare, self,
                      call.WrapDim(dims[i], self.rank()), shifts[i]);
    }
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Roll);

}  // namespace cardless
