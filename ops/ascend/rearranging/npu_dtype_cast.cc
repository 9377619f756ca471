// The vendor's casts, and its raw copy of memory.

#include <cstdint>
#include <optional>

#include "core/plugin/export.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Returns the dtype whose PyTorch ScalarType has this number.
Dtype DtypeNumbered(Call call, const char* name, int64_t number) {
  constexpr int64_t kNumbered[kDtypeCount] = {11, 0, 1, 2, 3, 4, 5, 15, 6, 7};
  int dtype = 0;
  while (dtype < kDtypeCount && kNumbered[dtype] != number) ++dtype;
  NotImplementedIf(call, dtype == kDtypeCount, "the dtype number ", number,
                   " for `", name, "`");
  return static_cast<Dtype>(dtype);
}

// This cast copies even if the dtype is unchanged. Its backward rule passes the
// gradient through, and autograd casts that back.
struct TypedCast {
  static constexpr auto kOp = "npu::_npu_dtype_cast";
  static constexpr auto kSignature =
      "(Tensor self, ScalarType dtype) -> Tensor";
  static constexpr auto kBackward = "self: aten::alias(grad)";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor self, Dtype dtype) {
    return call.Copy(call.Result(0, dtype, self.sizes()), self);
  }
};

struct NumberedCast {
  static constexpr auto kOp = "npu::npu_dtype_cast";
  static constexpr auto kSignature =
      "(Tensor self, int dtype, int? input_dtype=None) -> Tensor";
  static constexpr auto kBackward = TypedCast::kBackward;
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor self, int64_t dtype,
                     std::optional<int64_t> input_dtype) {
    NotImplementedIf(call,
                     input_dtype && DtypeNumbered(call, "input_dtype",
                                                  *input_dtype) != self.dtype(),
                     "an `input_dtype` other than that of `self`");
    return TypedCast::Plan(call, self, DtypeNumbered(call, "dtype", dtype));
  }
};

// As on the card, this copies nothing if the dtypes are the same.
struct CastInPlace {
  static constexpr auto kOp = "npu::npu_dtype_cast_";
  static constexpr auto kSignature =
      "(Tensor(a!) self, Tensor src) -> Tensor(a!)";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor self, Tensor src) {
    if (self.dtype() == src.dtype()) return self;
    AcceptShape(call, "src", src, self.sizes());
    call.CheckApart(1);
    return call.Copy(self, src);
  }
};

// Copies elements in memory order, ignoring the shapes. The copy is ordered on
// the stream, so `non_blocking` makes no difference.
struct CopyMemory {
  static constexpr auto kOp = "npu::copy_memory_";
  static constexpr bool kOnlyMoves = true;
  static constexpr auto kSignature =
      "(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor self, Tensor src,
                     bool /*non_blocking*/) {
    AcceptDtypeOf(call, "src", src, "self", self);
    call.Check(src.numel() >= self.numel(), "`src` has ", src.numel(),
               " elements, but needs at least ", self.numel());
    NotImplementedIf(call, !self.is_contiguous() || !src.is_contiguous(),
                     "a copy of the memory of a strided tensor");
    call.CheckApart(1);
    return call.Copy(
        self, src.Strided(self.sizes(), self.sizes().ContiguousStrides()));
  }
};

}  // namespace

CARDLESS_EXPORT(TypedCast, NumberedCast, CastInPlace, CopyMemory);

}  // namespace cardless
