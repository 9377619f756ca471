// An adapter for kernels that can only write a contiguous vector.

#ifndef CARDLESS_OPS_LIB_COMMON_FLAT_OUTPUT_H_
#define CARDLESS_OPS_LIB_COMMON_FLAT_OUTPUT_H_

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Presents a tensor of any strides and dtype as a contiguous vector of the
// dtype that a kernel computes in. The vector is the tensor's own memory if
// possible, and otherwise a temporary that Finish() copies back.
class FlatOutput {
 public:
  FlatOutput(Call call, Tensor target)
      : FlatOutput(call, target, target.dtype()) {}
  FlatOutput(Call call, Tensor target, Dtype dtype)
      : call_(call),
        target_(target),
        is_direct_(target.is_contiguous() && target.dtype() == dtype),
        vector_(is_direct_ ? call.Flatten(target)
                           : call.Temporary(dtype, {target.numel()})) {}

  Tensor vector() const { return vector_; }

  // Call this after the kernel is queued. It returns the target.
  Tensor Finish() const {
    if (is_direct_) return target_;
    const Shape sizes = target_.sizes();
    return call_.Copy(target_,
                      vector_.Strided(sizes, sizes.ContiguousStrides()));
  }

 private:
  Call call_;
  Tensor target_;
  bool is_direct_;
  Tensor vector_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_FLAT_OUTPUT_H_
