// The vendor's casts, and its raw copy of memory.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/plugin/export.h"
#include "ops/ascend/quantization/quantize.h"

namespace cardless {
namespace {

// Returns the dtype that has this number.
Dtype DtypeNumbered(Call call, const char* name, int64_t number) {
  constexpr int64_t kNumbered[kDtypeCount] = {11, 0, 1, 2, 3, 4, 5, 15, 6, 7};
  // These are the vendor's own numbers for the same dtypes.
  constexpr int64_t kCodes[kDtypeCount] = {268, 260, 258, 262, 259,
                                           265, 257, 283, 256, 267};
  for (const Dtype float8 :
       {kCardlessF8E4M3, kCardlessF8E5M2, kCardlessF8E8M0}) {
    if (ElementOf(float8).IsNamedBy(number)) return float8;
  }
  int dtype = 0;
  while (dtype < kDtypeCount && kNumbered[dtype] != number &&
         kCodes[dtype] != number)
    ++dtype;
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
  static constexpr auto kSizes =
      "packs = {dtype, input_dtype} & {45, 285, 296, 297}\n"
      "resized(self, -1, fixed(self.size(-1))) if packs else self";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  static Tensor Plan(Call call, Tensor self, int64_t dtype, Code input_dtype) {
    const Coded input = {"self", self, input_dtype};
    if (Contains(kFloat8s, self.dtype()) || NamesBytes(input_dtype) ||
        (SizeOf(self.dtype()) == 1 &&
         (elements::kE4M3.IsNamedBy(input_dtype) ||
          elements::kE5M2.IsNamedBy(input_dtype) ||
          elements::kE8M0.IsNamedBy(input_dtype)))) {
      self = Decoded(call, input.AcceptElement(call), self);
    } else if (input_dtype) {
      NotImplementedIf(
          call,
          DtypeNumbered(call, "input_dtype", *input_dtype) != self.dtype(),
          "an `input_dtype` other than that of `self`, or one of 4 or 8 bits");
    }
    if (!NamesBytes(dtype))
      return TypedCast::Plan(call, self, DtypeNumbered(call, "dtype", dtype));
    ElementType element = AcceptElementType(call, "dtype", dtype, kInBytes);
    // Unlike the quantizers, a cast packs int4 into bytes.
    element.storage = kCardlessU8;
    element.per_word = element.is_nibble() ? 2 : 1;
    return Encode(call, QuantizedResult(call, 0, element, self.sizes()),
                  {.element = element, .saturates = false},
                  AsFloat32(call, self));
  }

  // PyTorch has no casts for these types, so a uint8 tensor holds them.
  static constexpr ElementType kInBytes[] = {
      elements::kHiFloat8, elements::kE2M1, elements::kE1M2, elements::kInt4};

  static bool NamesBytes(Code code) {
    return std::ranges::any_of(kInBytes, [&](const ElementType& each) {
      return each.IsNamedBy(code);
    });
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
