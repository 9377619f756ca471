// The indexed reduction that scatter_reduce and index_reduce share.

#ifndef CARDLESS_OPS_ATEN_INDEXING_REDUCE_AT_H_
#define CARDLESS_OPS_ATEN_INDEXING_REDUCE_AT_H_

#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/aten/indexing/accumulate.h"
#include "ops/lib/common/wide_dtypes.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct MultiplyBy {
  static void Apply(auto& product, auto factor) { product *= factor; }
};

template <bool kGreatest>
struct KeepExtreme {
  static void Apply(auto& best, auto value) {
    // The first choice is one instruction, and the second is predictable.
    const auto old = best;
    const auto better = (kGreatest ? value > old : value < old) ? value : old;
    best = value != value ? value : better;
  }
};

// Reduces `source` into the selected elements of `result`, which has to be
// contiguous. It computes only in fp32, fp64 or int64, to keep the code small.
class ReductionAt {
 public:
  ReductionAt(Call call, const Selection& selection, Tensor result,
              bool include_self)
      : call_(call),
        selection_(selection),
        result_(result),
        include_self_(include_self),
        dtype_(WideType(result.dtype())),
        totals_(call.Cast(result, dtype_)) {}

  Tensor Apply(Text reduce, Tensor source) const {
    source = call_.Cast(source, dtype_);
    if (reduce == "sum" || reduce == "mean") {
      ReduceWith<AddTo>(source, 0);
      if (reduce == "mean") DivideByCounts();
    } else if (reduce == "prod") {
      ReduceWith<MultiplyBy>(source, 1);
    } else if (reduce == "amax" || reduce == "max") {
      ReduceWith<KeepExtreme<true>>(source);
    } else if (reduce == "amin" || reduce == "min") {
      ReduceWith<KeepExtreme<false>>(source);
    } else {
      call_.Check(false,
                  "reduce argument must be either sum, prod, mean, amax or "
                  "amin, got ",
                  reduce);
    }
    return dtype_ == result_.dtype() ? result_ : call_.Copy(result_, totals_);
  }

 private:
  template <typename Op>
  void Combine(Tensor totals, Tensor source) const {
    call_.Dispatch<kWideNumbers>(totals.dtype(), [&]<typename T>() {
      LaunchLines<Direction::kToTable>(call_, selection_, totals,
                                       source.Expand(selection_.sizes),
                                       PairKernels::Of<Op, T>());
    });
  }

  // amax and amin need no identity, because they can start from any of the
  // values that are reduced.
  template <typename Op>
  void ReduceWith(Tensor source, Value identity = Tensor()) const {
    if (!include_self_) {
      Scatter(
          call_, selection_, totals_,
          identity.is_none() ? source : Filled(call_, dtype_, {}, identity));
    }
    Combine<Op>(totals_, source);
  }

  void DivideByCounts() const {
    call_.CheckDtype(kNumbers, result_.dtype());
    const Tensor counts = Filled(call_, kCardlessI64, result_.sizes(), 1);
    if (!include_self_)
      Scatter(call_, selection_, counts, Filled(call_, kCardlessI64, {}, 0));
    Combine<AddTo>(counts, Filled(call_, kCardlessI64, {}, 1));
    if (IsFloat(dtype_)) {
      Invoke(call_, "aten::div_.Tensor", totals_, counts);
    } else {
      Invoke(call_, "aten::floor_divide_.Tensor", totals_, counts);
    }
  }

  Call call_;
  const Selection& selection_;
  Tensor result_;
  bool include_self_;
  Dtype dtype_;
  Tensor totals_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_INDEXING_REDUCE_AT_H_
