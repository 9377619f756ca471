// The last matmul of a mixture of experts, fused with the weighted sum of each
// token's rows.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/scaled_product.h"

namespace cardless {
namespace {

// Adds each row of a group, times its weight, to the row of `y` that its index
// names. The threads take columns, so every sum keeps the order of the rows.
void AddRoutedRows(Run run, View<float> y, View<const float> rows,
                   View<const float> weights, View<const int64_t> indices,
                   GroupSpans spans) {
  int64_t routed = 0;
  for (const GroupSpan& span : spans) routed = std::max(routed, span.end);
  const int64_t* const index = indices.data();
  for (int64_t i = 0; i < routed; ++i) {
    if (index[i] >= 0 && index[i] < y.size(0)) continue;
    return run.Fail(kCardlessIndexError, "entry ", i, " of `row_index` is ",
                    index[i], ", but the result has ", y.size(0), " rows");
  }
  const int64_t width = y.size(1);
  run.ForRanges(width, routed, [&](int64_t begin, int64_t end) {
    for (int64_t i = 0; i < routed; ++i) {
      float* __restrict to = y.data() + index[i] * width;
      const float* const from = rows.data() + i * width;
      const float weight = weights ? weights.data()[i] : 1;
      for (int64_t j = begin; j < end; ++j) to[j] += from[j] * weight;
    }
  });
}

struct GroupedMatmulFinalizeRouting {
  static constexpr auto kOp = "npu::npu_grouped_matmul_finalize_routing";
  static constexpr auto kSignature =
      "(Tensor x, Tensor w, Tensor group_list, *, Tensor? scale=None, Tensor? "
      "bias=None, Tensor? offset=None, Tensor? pertoken_scale=None, Tensor? "
      "shared_input=None, Tensor? logit=None, Tensor? row_index=None, "
      "ScalarType? dtype=None, float? shared_input_weight=1.0, int? "
      "shared_input_offset=0, int? output_bs=0, int? group_list_type=1, int[]? "
      "tuning_config=None, int? x_dtype=None, int? w_dtype=None, int? "
      "scale_dtype=None, int? pertoken_scale_dtype=None) -> Tensor";
  static constexpr auto kSizes = "[output_bs or x.size(0), fixed(w.size(-1))]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, w);
    CARDLESS_ARGUMENT(Tensor, group_list);
    CARDLESS_ARGUMENT(Tensor, scale);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, offset);
    CARDLESS_ARGUMENT(Tensor, pertoken_scale);
    CARDLESS_ARGUMENT(Tensor, shared_input);
    CARDLESS_ARGUMENT(Tensor, logit);
    CARDLESS_ARGUMENT(Tensor, row_index);
    CARDLESS_ARGUMENT(std::optional<Dtype>, dtype);
    CARDLESS_ARGUMENT(std::optional<double>, shared_input_weight);
    CARDLESS_ARGUMENT(std::optional<int64_t>, shared_input_offset);
    CARDLESS_ARGUMENT(std::optional<int64_t>, output_bs);
    CARDLESS_ARGUMENT(std::optional<int64_t>, group_list_type);
    CARDLESS_ARGUMENT(Shape, tuning_config);
    CARDLESS_ARGUMENT(Code, x_dtype);
    CARDLESS_ARGUMENT(Code, w_dtype);
    CARDLESS_ARGUMENT(Code, scale_dtype);
    CARDLESS_ARGUMENT(Code, pertoken_scale_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "x", in.x, kByteDtypes);
    AcceptRank(call, "x", in.x, 2);
    AcceptRank(call, "w", in.w, 3);
    AcceptShape(call, "group_list", in.group_list, {in.w.size(0)});
    AcceptRange(call, "group_list_type", in.group_list_type.value_or(1), 0, 1);
    AcceptDefault(call, "dtype",
                  in.dtype.value_or(kCardlessF32) == kCardlessF32);
    const int64_t tokens = in.output_bs.value_or(0);
    AcceptRange(call, "output_bs", tokens, 0, INT32_MAX);
    for (const int64_t hint : in.tuning_config)
      AcceptRange(call, "tuning_config", hint, -1);
    const int64_t count = in.x.size(0);
    Require(call, "scale", in.scale, "to dequantize");
    Require(call, "row_index", in.row_index, "to place the rows");
    AcceptDtypes(call, "row_index", in.row_index, kIntegers);
    AcceptShape(call, "row_index", in.row_index, {count});
    AcceptDtypes(call, "logit", in.logit, kFloats);
    AcceptShape(call, "logit", in.logit, {count});

    const auto type = static_cast<GroupList>(in.group_list_type.value_or(1));
    const RowGroups groups(call, "group_list", in.group_list, type, count);
    const Tensor rows = Product(call, in, type, groups);
    const Tensor y = Fill<kWideFloats>(
        call,
        call.Result(0, kCardlessF32,
                    {tokens > 0 ? tokens : count, rows.size(1)}),
        0);
    if (in.shared_input) WriteShared(call, in, y);
    Launch(
        call, [](Run run, auto... views) { AddRoutedRows(run, views...); },
        Updates(y), Reads(rows),
        Reads(in.logit ? call.Flatten(AsFloat32(call, in.logit)) : Tensor()),
        Reads(call.Flatten(call.Cast(in.row_index, kCardlessI64))),
        Reads(groups.spans()));
    return y;
  }

  static Tensor Product(Call call, const Arguments& in, GroupList type,
                        const RowGroups& groups) {
    const ScaledOperands operands = {
        {"x", in.x, in.x_dtype},
        {"w", in.w, in.w_dtype},
        {"pertoken_scale", in.pertoken_scale, in.pertoken_scale_dtype},
        {"scale", in.scale, in.scale_dtype},
        in.bias};
    if (AnyNeedsDecoding({operands.x, operands.weight, operands.x_scale,
                          operands.weight_scale})) {
      AcceptOnlyNone(call, "offset", in.offset, "for float8 or float4");
      return ScaledProduct(call, operands, in.group_list, type,
                           ScaledProduct::kCutsM)
          .Result(elements::kFloat32);
    }
    const int64_t count = in.x.size(0);
    const Linear linear = Linear{.weight = in.w,
                                 .bias = in.bias,
                                 .scale = in.scale,
                                 .offset = in.offset}
                              .Accepted(call, kCardlessI8, in.x.size(1),
                                        groups.sizes(), {.weight = "w"});
    AcceptDtypes(call, "pertoken_scale", in.pertoken_scale, kFloats);
    AcceptIntegerOutput(call, kCardlessF32, in.x, linear, in.pertoken_scale);
    return linear.Apply(
        call, call.Temporary(kCardlessF32, {count, linear.columns()}), in.x,
        AsFloat32(call, AcceptPerRow(call, "pertoken_scale", in.pertoken_scale,
                                     {count})),
        groups);
  }

  // The shared expert may have computed only some of the tokens.
  static void WriteShared(Call call, const Arguments& in, Tensor y) {
    const Tensor shared = in.shared_input;
    AcceptDtypes(call, "shared_input", shared, kFloats);
    AcceptRank(call, "shared_input", shared, 2);
    AcceptShape(call, "shared_input", shared,
                {std::min(shared.size(0), y.size(0)), y.size(1)});
    const int64_t first = in.shared_input_offset.value_or(0);
    AcceptRange(call, "shared_input_offset", first, 0,
                y.size(0) - shared.size(0));
    Rescale(call, y.Narrow(0, first, shared.size(0)), shared,
            {.times = in.shared_input_weight.value_or(1)});
  }
};

}  // namespace

CARDLESS_EXPORT(GroupedMatmulFinalizeRouting);

}  // namespace cardless
