#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/common/promotion.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/sorting/bisect.h"

namespace cardless {
namespace {

// `values` and `places` are contiguous, and have the same number of elements
// for each row of `sorted`.
template <typename T>
void FindPlaces(Run run, bool right, View<const T> sorted, View<const T> values,
                View<int64_t> places) {
  const int64_t length = sorted.size(-1);
  const int64_t per_row = values.size(0) / sorted.rows();
  run.ForRanges(values.size(0), 16, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / per_row, i = begin; i < end; ++row) {
      const Row<const T> bounds = sorted.row(row);
      for (; i < end && i < (row + 1) * per_row; ++i) {
        const auto value = CastElement<LaneOf<T>>(values.data()[i]);
        // The comparison is negated so that a NaN value is placed at the end.
        places.data()[i] = PartitionPoint(length, [&](int64_t at) {
          const auto bound = CastElement<LaneOf<T>>(bounds[at]);
          return !(right ? bound > value : bound >= value);
        });
      }
    }
  });
}

Tensor Reordered(Call call, Tensor sequence, Tensor sorter) {
  call.Check(sorter.sizes() == sequence.sizes(),
             "boundary and sorter must have the same size, but got ",
             sequence.sizes(), " and ", sorter.sizes());
  call.Check(sorter.dtype() == kCardlessI64,
             "sorter must be a tensor of long dtype but got ", sorter.dtype());
  return Invoke(call, "aten::gather", sequence, -1, sorter);
}

struct Searchsorted {
  static constexpr auto kOp = "aten::searchsorted.Tensor";
  static Tensor Plan(Call call, Tensor sequence, Tensor self, bool out_int32,
                     bool right, std::optional<Text> side, Tensor sorter) {
    if (side) {
      call.Check(*side == "left" || *side == "right",
                 "side can only be 'left' or 'right' but got ", *side);
      call.Check(!right || *side == "right",
                 "side and right can't be set to opposites");
      right = *side == "right";
    }
    const int batch = sequence.rank() - 1;
    call.Check(batch >= 0, "boundaries tensor should have positive dimension");
    call.Check(
        batch == 0 ||
            (self.rank() == sequence.rank() &&
             self.sizes().First(batch) == sequence.sizes().First(batch)),
        "boundaries tensor should be 1 dimension or the first N-1 dimensions "
        "of boundaries tensor and input value tensor must match, but got ",
        sequence.sizes(), " and ", self.sizes());
    call.Check(!out_int32 || sequence.size(-1) < INT32_MAX,
               "the boundaries are too many for int32: ", sequence.size(-1));
    if (sorter) sequence = Reordered(call, sequence, sorter);

    const Tensor places =
        call.Result(out_int32 ? -1 : 0, kCardlessI64, self.sizes());
    const Dtype dtype = PromotedDtype(sequence, self);
    if (self.numel() > 0) {
      const Tensor bounds = call.Cast(sequence, dtype);
      const Tensor values =
          call.Flatten(call.Cast(Uploaded(call, self), dtype));
      call.CheckDtype(kNumbers, dtype);
      const auto kernel = [right](Run run, View<const void> bounds,
                                  View<const void> values,
                                  View<int64_t> places) {
        VisitDtype<kNumbers>(bounds.dtype(), [&]<typename T>() {
          FindPlaces<T>(run, right, bounds.abi(), values.abi(), places);
        });
      };
      Launch(call, kernel, Reads(bounds), Reads(values), Writes(places));
    }
    return out_int32 ? call.Cast(places, kCardlessI32) : places;
  }
};

struct SearchsortedNumber {
  static constexpr auto kOp = "aten::searchsorted.Scalar";
  static Tensor Plan(Call call, Tensor sequence, Value self, bool out_int32,
                     bool right, std::optional<Text> side, Tensor sorter) {
    return Searchsorted::Plan(call, sequence, AsTensor(call, self), out_int32,
                              right, side, sorter);
  }
};

}  // namespace

CARDLESS_EXPORT(Searchsorted, SearchsortedNumber);

}  // namespace cardless
