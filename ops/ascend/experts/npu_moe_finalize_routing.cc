// Combines the experts' outputs for each token: skip1 + skip2 + the sum over
// its k experts of scale * (row + bias).

#include <cstdint>
#include <optional>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct Mixture : Summation<kFloats> {
  static auto Lift(auto row, auto bias, auto scale) {
    return scale * (row + bias);
  }
};

struct FinalizeRouting : OnFloats<3> {
  static constexpr auto kOp = "npu::npu_moe_finalize_routing";
  static constexpr auto kSignature =
      "(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2, "
      "Tensor? bias, Tensor? scales, Tensor expanded_src_to_dst_row, "
      "Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1) -> "
      "Tensor";
  static constexpr auto kSizes =
      "pairs = expanded_src_to_dst_row.size(0)\n"
      "tokens = pairs // (k or 1) if scales is None else scales.size(0)\n"
      "[tokens, expanded_permuted_rows.size(-1)]";
  static auto Apply(auto mixture, auto skip1, auto skip2) {
    return mixture + skip1 + skip2;
  }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, expanded_permuted_rows);
    CARDLESS_ARGUMENT(Tensor, skip1);
    CARDLESS_ARGUMENT(Tensor, skip2);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, scales);
    CARDLESS_ARGUMENT(Tensor, expanded_src_to_dst_row);
    CARDLESS_ARGUMENT(Tensor, export_for_source_row);
    CARDLESS_ARGUMENT(std::optional<int64_t>, drop_pad_mode);
    CARDLESS_ARGUMENT(std::optional<int64_t>, k);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const Tensor rows = in.expanded_permuted_rows;
    Tensor slots = in.expanded_src_to_dst_row;
    const int64_t mode = in.drop_pad_mode.value_or(0);
    AcceptRange(call, "drop_pad_mode", mode, 0, 3);
    const bool is_padded = mode % 2 == 1;
    const bool is_by_token = mode >= 2;
    AcceptRank(call, "expanded_permuted_rows", rows, is_padded ? 3 : 2);
    AcceptDtypes(call, "expanded_permuted_rows", rows, kFloats);
    const Shape pairs = AcceptPairs(call, slots, in.scales, in.k.value_or(1));
    const Tensor out = call.Result(0, rows.dtype(), {pairs[0], rows.size(-1)});
    const auto accept = [&](const char* name, Tensor tensor, Shape shape) {
      AcceptDtypes(call, name, tensor, kFloats);
      AcceptShape(call, name, tensor, shape);
    };
    accept("skip1", in.skip1, out.sizes());
    accept("skip2", in.skip2, out.sizes());
    accept("scales", in.scales, pairs);
    AcceptDtypes(call, "export_for_source_row", in.export_for_source_row,
                 kAnyIndex);
    AcceptShape(call, "export_for_source_row", in.export_for_source_row, pairs);
    if (in.bias) {
      Require(call, "export_for_source_row", in.export_for_source_row,
              "with `bias`");
      AcceptRank(call, "bias", in.bias, 2);
      accept("bias", in.bias, {in.bias.size(0), out.size(1)});
    }

    const Dtype type = LaneType(rows.dtype());
    const auto constant = [&](int value) {
      return Fill<kFloats>(call, call.Temporary(rows.dtype(), {1, 1, 1}),
                           value);
    };
    slots = is_by_token
                ? call.Reshape(slots, pairs)
                : call.Reshape(slots, {pairs[1], pairs[0]}).Arrange({1, 0});
    const bool has_skip = in.skip1 || in.skip2;
    const Tensor mixture = has_skip ? call.Temporary(type, out.sizes()) : out;
    Reduce<Mixture>(call, mixture.Unsqueeze(1), type,
                    {RowsAt(call, rows, slots, "expanded_src_to_dst_row"),
                     in.bias ? RowsAt(call, in.bias, in.export_for_source_row,
                                      "export_for_source_row")
                             : constant(0),
                     in.scales ? in.scales.Unsqueeze(2) : constant(1)});
    if (!has_skip) return out;
    return Map<FinalizeRouting>(
        call, {mixture, Value(in.skip1).Or(0), Value(in.skip2).Or(0)}, out);
  }

  // Returns [tokens, k]. If `scales` is given, its shape overrides the argument
  // `k`.
  static Shape AcceptPairs(Call call, Tensor slots, Tensor scales, int64_t k) {
    AcceptRank(call, "expanded_src_to_dst_row", slots, 1);
    AcceptDtypes(call, "expanded_src_to_dst_row", slots, kAnyIndex);
    AcceptRank(call, "scales", scales, 2);
    if (!scales) AcceptRange(call, "k", k, 1);
    const Shape pairs = scales ? scales.sizes() : Shape{slots.size(0) / k, k};
    AcceptShape(call, "expanded_src_to_dst_row", slots, {pairs.Product()});
    return pairs;
  }
};

}  // namespace

CARDLESS_EXPORT(FinalizeRouting);

}  // namespace cardless
