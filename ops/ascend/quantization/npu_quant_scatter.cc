// Quantizes `updates` to int8, and writes them into a cache at given positions.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/plugin/kernel.h"
#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/quantize.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
namespace {

// `self` and `updates` are [samples, positions, ...]. Row i of `indices` is
// either [start] or [sample, start]. In the first case, update i goes to sample
// i.
void ScatterUpdates(Run run, View<int8_t> self, View<const int64_t> indices,
                    View<const int8_t> updates) {
  const int64_t length = updates.size(1);
  const int64_t width = updates.size(-1);
  const int64_t rows =
      updates.numel() == 0
          ? 0
          : updates.sizes().First(updates.rank() - 1).From(2).Product();
  for (int64_t i = 0; i < updates.size(0); ++i) {
    const Row<const int64_t> index = indices.row(i);
    const int64_t sample = indices.size(1) == 2 ? index[0] : i;
    const int64_t start = index[indices.size(1) - 1];
    if (sample < 0 || sample >= self.size(0) || start < 0 ||
        start > self.size(1) - length) {
      return run.Fail(kCardlessIndexError, "`indices` puts ", length,
                      " positions at ", start, " of sample ", sample,
                      ", but there are ", self.size(0), " samples of ",
                      self.size(1));
    }
    const int64_t first = (sample * self.size(1) + start) * rows;
    run.ForEach(length * rows, width, [&](int64_t row) {
      const Row<int8_t> to = self.row(first + row);
      const Row<const int8_t> from = updates.row(i * length * rows + row);
      if (to.stride == 1 && from.stride == 1) {
        std::copy_n(from.data, width, to.data);
      } else {
        for (int64_t j = 0; j < width; ++j) to[j] = from[j];
      }
    });
  }
}

template <bool kInPlace>
struct QuantScatter {
  static constexpr auto kOp =
      kInPlace ? "npu::npu_quant_scatter_" : "npu::npu_quant_scatter";
  static constexpr const char* kSignature =
      kInPlace
          ? "(Tensor(a!) self, Tensor indices, Tensor updates, "
            "Tensor quant_scales, Tensor? quant_zero_points=None, int axis=-2, "
            "int quant_axis=-1, str reduce='update', int? dst_type=None, "
            "str? round_mode='rint') -> Tensor(a!)"
          : "(Tensor self, Tensor indices, Tensor updates, "
            "Tensor quant_scales, Tensor? quant_zero_points=None, int axis=-2, "
            "int quant_axis=-1, str reduce='update', int? dst_type=None, "
            "str? round_mode='rint') -> Tensor";
  static constexpr auto kSizes = "self";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Tensor, indices);
    CARDLESS_ARGUMENT(Tensor, updates);
    CARDLESS_ARGUMENT(Tensor, quant_scales);
    CARDLESS_ARGUMENT(Tensor, quant_zero_points);
    CARDLESS_ARGUMENT(int64_t, axis);
    CARDLESS_ARGUMENT(int64_t, quant_axis);
    CARDLESS_ARGUMENT(Text, reduce);
    CARDLESS_ARGUMENT(std::optional<int64_t>, dst_type);
    CARDLESS_ARGUMENT(std::optional<Text>, round_mode);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const Tensor self = in.self;
    Tensor indices = in.indices;
    const Tensor updates = in.updates;
    AcceptDtypes(call, "self", self, kByteDtypes);
    const ElementType element = AcceptElementType(
        call, "dst_type", in.dst_type.value_or(ElementOf(self.dtype()).code),
        {elements::kInt8, elements::kE4M3, elements::kE5M2,
         elements::kHiFloat8});
    call.Check(
        element == ElementOf(self.dtype()) ||
            (element.is_small_float() && !Contains(kFloat8s, self.dtype())),
        "`self` has the dtype ", self.dtype(), ", but `dst_type` is ",
        element.name);
    // No chip reads `reduce`, and each type has one `round_mode` apart from
    // HiFloat8's 'hybrid'.
    if (element == elements::kHiFloat8 && in.round_mode)
      AcceptRounding(call, *in.round_mode);
    AcceptRanks(call, "self", self, 3, kCardlessMaxRank);
    AcceptDtypes(call, "indices", indices, kAnyIndex);
    AcceptRanks(call, "indices", indices, 1, 2);
    AcceptDtypes(call, "updates", updates, kFloats);
    AcceptRank(call, "updates", updates, self.rank());
    AcceptDtypes(call, "quant_scales", in.quant_scales, kFloats);
    AcceptDtypes(call, "quant_zero_points", in.quant_zero_points, kNumbers);
    AcceptValues(call, "quant_axis", in.quant_axis, {-1, self.rank() - 1});
    const int dim = call.WrapDim(in.axis, self.rank());
    call.Check(dim > 0 && dim < self.rank() - 1, "`axis` is ", in.axis,
               ", but may be neither the first nor the last");
    if (indices.rank() == 2)
      AcceptShape(call, "indices", indices, {indices.size(0), 2});
    Shape sizes = self.sizes();
    sizes[0] = indices.size(0);
    sizes[dim] = updates.size(dim);
    AcceptShape(call, "updates", updates, sizes);
    AcceptRange(call, "updates.size(0)", sizes[0], 0, self.size(0));
    AcceptRange(call, "updates.size(axis)", sizes[dim], 0, self.size(dim));

    const Tensor quantized =
        Quantized(call, -1, element, updates,
                  {.over = AcceptPerChannel(call, "quant_scales",
                                            in.quant_scales, sizes[-1]),
                   .plus = AcceptPerChannel(call, "quant_zero_points",
                                            in.quant_zero_points, sizes[-1])});
    const Tensor result =
        kInPlace ? self
                 : call.Copy(call.Result(0, self.dtype(), self.sizes()), self);
    Shape order = {0, dim};
    for (int other = 1; other < self.rank(); ++other) {
      if (other != dim) order.push_back(other);
    }
    if (indices.rank() == 1) indices = indices.Unsqueeze(1);
    Launch(
        call, [](Run run, auto... views) { ScatterUpdates(run, views...); },
        Updates(result.Arrange(order)), Reads(call.Cast(indices, kCardlessI64)),
        Reads(quantized.Arrange(order)));
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(QuantScatter<false>, QuantScatter<true>);

}  // namespace cardless
