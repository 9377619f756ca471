// Dynamic quantization after a linear map that spreads a row's outliers over
// its other values.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/contraction.h"
#include "ops/ascend/quantization/blocks.h"
#include "ops/ascend/quantization/dynamic.h"

namespace cardless {
namespace {

struct ClipToShare : InFloat32<3> {
  static auto Apply(auto x, auto magnitude, auto share) {
    const auto limit = share * magnitude;
    return Select((share > 0) & (share < 1), Maximum(Minimum(x, limit), -limit),
                  x);
  }
};

struct RotateQuant {
  static constexpr auto kOp = "npu::npu_rotate_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor rotation, *, Tensor? alpha=None, int? dst_dtype=None, "
      "int? axis=-1, str? round_mode=\"rint\", int? scale_alg=0, float? "
      "dst_type_max=0.0, bool? transpose_y=False) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "is_mx = dst_dtype in (23, 24, 45, 291, 292, 296)\n"
      "blocks = [(x.size(-1) + 63) // 64, 2] if is_mx else []\n"
      "resized(x, -1, fixed(x.size(-1))), [*x.shape[:-1], *blocks]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, rotation);
    CARDLESS_ARGUMENT(Tensor, alpha);
    CARDLESS_ARGUMENT(Code, dst_dtype);
    CARDLESS_ARGUMENT(std::optional<int64_t>, axis);
    CARDLESS_ARGUMENT(std::optional<Text>, round_mode);
    CARDLESS_ARGUMENT(std::optional<int64_t>, scale_alg);
    CARDLESS_ARGUMENT(std::optional<double>, dst_type_max);
    CARDLESS_ARGUMENT(std::optional<bool>, transpose_y);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptRanks(call, "x", in.x, 1, kCardlessMaxRank - 2);
    AcceptValues(call, "axis", in.axis.value_or(-1), {-1, in.x.rank() - 1});
    AcceptDefault(call, "transpose_y", !in.transpose_y.value_or(false));
    const Encoder encoder = {
        AcceptElementType(call, "dst_dtype", in.dst_dtype,
                          {elements::kInt8, elements::kInt4, elements::kE2M1,
                           elements::kE4M3, elements::kE5M2}),
        in.round_mode ? AcceptRounding(call, *in.round_mode)
                      : Rounding::kToEven};
    if (!encoder.element.is_small_float()) {
      AcceptOnlyNone(call, "alpha", in.alpha, "for a result of integers");
      call.Check(encoder.rounding == Rounding::kToEven &&
                     in.scale_alg.value_or(0) == 0 &&
                     in.dst_type_max.value_or(0) == 0,
                 "for a result of integers, `round_mode`, `scale_alg` and "
                 "`dst_type_max` need their defaults");
      return QuantizedRows(call, encoder.element,
                           Rotated(call, in.x, in.rotation, in.x.dtype()));
    }
    const MxQuantizer quantizer(call, encoder, in.scale_alg.value_or(0),
                                in.dst_type_max.value_or(0));
    const Tensor y = Rotated(call, in.x, in.rotation, kCardlessBF16);
    if (in.alpha && in.alpha.numel() > 0) Clip(call, y, in.alpha);
    return WithTypedScales(call, quantizer.Quantize(y));
  }

  // Multiplies each run of values in a row by the matrix, or by its own one.
  static Tensor Rotated(Call call, Tensor x, Tensor rotation, Dtype dtype) {
    AcceptDtypeOf(call, "rotation", rotation, "x", x);
    AcceptRanks(call, "rotation", rotation, 2, 3);
    AcceptNonEmpty(call, "rotation", rotation);
    const int64_t side = rotation.size(-1);
    AcceptMultiple(call, "x", x, -1, side);
    const Shape runs = {RowSizesOf(x).Product(), x.size(-1) / side, side};
    const bool is_shared = rotation.rank() == 2;
    AcceptShape(call, "rotation", rotation,
                is_shared ? Shape{side, side} : Shape{runs[1], side, side});
    const Tensor y = call.Temporary(
        x.dtype() == dtype ? dtype : LaneType(x.dtype()), x.sizes());
    const Shape order = is_shared ? Shape{0, 1, 2} : Shape{1, 0, 2};
    Contract(
        call,
        is_shared ? ContractionRanks{.rows = 2} : ContractionRanks{.batch = 1},
        call.Reshape(y, runs).Arrange(order),
        call.Reshape(x, runs).Arrange(order), rotation);
    return call.Cast(y, dtype);
  }

  // Limits each MX block to the share `alpha` of its largest magnitude.
  static void Clip(Call call, Tensor y, Tensor alpha) {
    AcceptDtypes(call, "alpha", alpha, kFloats);
    AcceptMultiple(call, "x", y, -1, kMxBlock);
    const Tensor blocks = call.Reshape(y, {y.numel() / kMxBlock, kMxBlock});
    const Tensor maxima = FindScales(
        call, call.Temporary(kCardlessF32, {blocks.size(0), 1}), blocks, 1);
    Map<ClipToShare>(
        call,
        {blocks, maxima,
         AsFloat32(call, AcceptPerChannel(call, "alpha", alpha, 1))},
        blocks);
  }
};

// Each token is a matrix, which is multiplied from both sides.
struct KroneckerQuant {
  static constexpr auto kOp = "npu::npu_kronecker_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2, float? "
      "clip_ratio=None, int? dst_dtype=None, float? dst_type_max=None) -> "
      "(Tensor out, Tensor quant_scale)";
  static constexpr auto kSizes =
      "tokens, length = x.size(0), x.size(1) * x.size(2)\n"
      "mx = [tokens, length // 2], [tokens, (length + 63) // 64, 2]\n"
      "mx if dst_dtype in (45, 296) else (resized(x, -1, x.size(2) // 8), "
      "[tokens])";

  static std::array<Tensor, 2> Plan(Call call, Tensor x, Tensor p1, Tensor p2,
                                    std::optional<double> clip_ratio,
                                    Code dst_dtype,
                                    std::optional<double> dst_type_max) {
    AcceptDtypes(call, "x", x, kFloats);
    AcceptRank(call, "x", x, 3);
    AcceptDtypeOf(call, "kronecker_p1", p1, "x", x);
    AcceptShape(call, "kronecker_p1", p1, {x.size(1), x.size(1)});
    AcceptDtypeOf(call, "kronecker_p2", p2, "x", x);
    AcceptShape(call, "kronecker_p2", p2, {x.size(2), x.size(2)});
    const double ratio = clip_ratio.value_or(1);
    call.Check(ratio > 0 && ratio <= 1, "`clip_ratio` is ", ratio,
               ", but has to be above 0 and at most 1");
    const ElementType element =
        AcceptElementType(call, "dst_dtype", dst_dtype,
                          {elements::kInt4, elements::kInt32, elements::kE2M1});
    const int64_t tokens = x.size(0);
    const Tensor right = Contract(call, {.rows = 2},
                                  call.Temporary(x.dtype(), x.sizes()), x, p2);
    const Tensor y =
        Contract(call, {.batch = 1}, call.Temporary(x.dtype(), x.sizes()),
                 p1.Expand(Shape{tokens} + p1.sizes()), right);
    if (element == elements::kE2M1) {
      const double greatest = dst_type_max.value_or(0);
      return WithTypedScales(
          call,
          MxQuantizer(call, {element}, greatest == 0 ? 0 : 2, greatest)
              .Quantize(call.Reshape(y, {tokens, x.size(1) * x.size(2)})));
    }
    const Tensor scales = call.Result(1, kCardlessF32, {tokens});
    const Tensor kept = FindScales(call, call.Reshape(scales, {tokens, 1, 1}),
                                   y, elements::kInt4.greatest / ratio);
    return {Quantized(call, 0, elements::kInt4, y, {.over = kept}), scales};
  }
};

}  // namespace

CARDLESS_EXPORT(RotateQuant, KroneckerQuant);

}  // namespace cardless
