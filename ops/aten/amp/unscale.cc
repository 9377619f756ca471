#include <atomic>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/lib/common/flat_output.h"
#include "ops/lib/common/memory_format.h"
#include "ops/lib/common/vectors.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

// Scales the elements, and returns whether they were all finite before.
template <typename T>
bool ScaleAndCheck(T* elements, int64_t length, LaneOf<T> factor) {
  Register<BitsOf<LaneOf<T>>> faults = {};
  ForEachVector<kLanesFor<T>>(length, [&](int64_t i, auto... count) {
    const RegisterFor<T> x = LoadLanes(elements + i, count...);
    faults |= x * 0 != 0;
    StoreLanes(elements + i, x * factor, count...);
  });
  return FoldLanes(faults, [](auto a, auto b) { return a | b; }) == 0;
}

template <typename T>
void UnscaleGradient(Run run, View<T> grad, View<float> found,
                     View<const float> inverse_scale) {
  std::atomic<bool> is_finite = true;
  run.ForRanges(grad.size(0), 1, [&](int64_t begin, int64_t end) {
    if (!ScaleAndCheck(grad.data() + begin, end - begin, *inverse_scale.data()))
      is_finite = false;
  });
  if (!is_finite) *found.data() = 1;
}

struct Either : OnFloats<2> {
  static auto Apply(auto a, auto b) { return Max(a, b); }
};

struct Unscale {
  static constexpr auto kOp =
      "aten::_amp_foreach_non_finite_check_and_unscale_";
  // This operator multiplies, but its infinities must not be saturated, because
  // loss scaling relies on them to detect an overflow.
  static constexpr bool kOnlyMoves = true;

  static void Plan(Call call, List<Tensor> grads, Tensor found,
                   Tensor inverse_scale) {
    for (const Tensor number : {found, inverse_scale}) {
      call.Check(
          number.numel() == 1 && number.dtype() == kCardlessF32,
          "found_inf and inv_scale must be float tensors of one element");
    }
    inverse_scale = Uploaded(call, inverse_scale);
    const Tensor found_here =
        Fill<kFloats>(call, call.Temporary(kCardlessF32, {}), 0);
    for (int i = 0; i < grads.size(); ++i) {
      call.Check(static_cast<bool>(grads[i]),
                 "expected a tensor, but got None");
      // In this order any dense gradient is contiguous.
      const Tensor grad = grads[i].Arrange(MemoryOrder({grads[i]}));
      const FlatOutput flat(call, grad);
      if (!grad.is_contiguous()) call.Copy(flat.vector(), call.Flatten(grad));
      call.Dispatch<kFloats>(grad.dtype(), [&]<typename T>() {
        Launch(
            call,
            [](Run run, auto... views) { UnscaleGradient<T>(run, views...); },
            Updates(flat.vector()), Updates(found_here), Reads(inverse_scale));
      });
      flat.Finish();
    }
    Map<Either>(call, {found, found_here}, found);
  }
};

}  // namespace

CARDLESS_EXPORT(Unscale);

}  // namespace cardless
