// Operators that fill, copy or prefetch a tensor's memory as a whole.

#include <cstdint>

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct FillWithOnes {
  static constexpr auto kOp = "npu::one_";
  static constexpr auto kSignature = "(Tensor(a!) self) -> Tensor(a!)";
  static constexpr auto kSizes = "self";

  static Tensor Plan(Call call, Tensor self) {
    const Tensor out = call.Result(0, self.dtype(), self.sizes());
    Invoke(call, "aten::fill_.Scalar", out, 1);
    return out;
  }
};

// With `can_refresh` the card only relabels the result and leaves its values
// undefined, so a copy serves that case too.
struct CopyReshaped {
  static constexpr auto kOp = "npu::npu_reshape";
  static constexpr auto kSignature =
      "(Tensor self, int[] shape, bool can_refresh=False) -> Tensor";
  static constexpr auto kSizes = "[*shape]";
  static constexpr bool kOnlyMoves = true;

  static Tensor Plan(Call call, Tensor self, const Shape& shape,
                     bool /*can_refresh*/) {
    call.Check(AcceptSizes(call, "shape", shape) == self.numel(), "`shape` is ",
               shape, ", but `self` has ", self.numel(), " elements");
    AcceptShape(call, "out", call.Destination(), shape);
    return call.Copy(call.Result(0, self.dtype(), shape),
                     call.Reshape(self, shape));
  }
};

struct CopyReshapedOut : CopyReshaped {
  static constexpr auto kOp = "npu::npu_reshape.out";
  static constexpr auto kSignature =
      "(Tensor self, int[] shape, bool can_refresh=False, *, Tensor(a!) out) "
      "-> Tensor(a!)";
  static constexpr auto kSizes = "out";
};

// The card loads the bytes into its cache, which changes no value, so there is
// only the range to check. `dependency` orders the load in a compiled graph.
struct PrefetchBytes {
  static constexpr auto kOp = "npu::npu_prefetch";
  static constexpr auto kSignature =
      "(Tensor self, Tensor? dependency, int max_size, int offset=0) -> ()";
  static constexpr auto kSizes = "()";
  static constexpr DtypeSet kStorageDtypes = kFloat8s | kInt4s | kComplexes;

  static void Plan(Call call, Tensor self, Tensor /*dependency*/,
                   int64_t max_size, int64_t offset) {
    call.Check(max_size > 0, "max_size should be greater than zero, but got ",
               max_size);
    call.Check(offset >= 0, "offset should not be smaller than zero, but got ",
               offset);
    const int64_t bytes = self.numel() * SizeOf(self.dtype());
    call.Check(offset < bytes,
               "offset out of range of tensor size, tensor size: ", bytes,
               ", offset: ", offset);
  }
};

}  // namespace

CARDLESS_EXPORT(FillWithOnes, CopyReshaped, CopyReshapedOut, PrefetchBytes);

}  // namespace cardless
