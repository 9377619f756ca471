// SwiGLU followed by static or dynamic quantization. `npu_dequant_swiglu_quant`
// first dequantizes the int32 result of a matmul.

#include <array>
#include <cfloat>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "ops/ascend/quantization/dynamic.h"
#include "ops/ascend/quantization/swiglu.h"

namespace cardless {
namespace {

struct ReciprocalScale : SymmetricScale {
  static auto Finish(auto magnitude, auto greatest) {
    return greatest / magnitude;
  }
};

struct SwigluQuant {
  static constexpr auto kOp = "npu::npu_swiglu_quant";
  // The vendor declares `dst_type` as a ScalarType. It is an int here, because
  // the plugin ABI has no dtype for quint4x2.
  static constexpr auto kSignature =
      "(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None, "
      "Tensor? group_index=None, bool activate_left=False, int quant_mode=0, "
      "int group_list_type=0, int? dst_type=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "resized(x, -1, fixed(x.size(-1))), x.shape[:-1]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, smooth_scales);
    CARDLESS_ARGUMENT(Tensor, offsets);
    CARDLESS_ARGUMENT(Tensor, group_index);
    CARDLESS_ARGUMENT(bool, activate_left);
    CARDLESS_ARGUMENT(int64_t, quant_mode);
    CARDLESS_ARGUMENT(int64_t, group_list_type);
    CARDLESS_ARGUMENT(std::optional<int64_t>, dst_type);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptValues(call, "quant_mode", in.quant_mode, {0, 1});
    AcceptValues(call, "group_list_type", in.group_list_type, {0, 1});
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptRanks(call, "x", in.x, 1, kCardlessMaxRank);
    AcceptDtypes(call, "smooth_scales", in.smooth_scales, kFloats);
    AcceptDtypes(call, "offsets", in.offsets, kFloats);
    ElementType element = AcceptElementType(call, "dst_type", in.dst_type,
                                            {elements::kInt8, elements::kInt4});
    if (element.is_nibble()) {  // This operator packs int4 into int8.
      element.storage = kCardlessI8;
      element.per_word = 2;
    }

    const RowGroups groups(call, "group_index", in.group_index,
                           static_cast<GroupList>(in.group_list_type),
                           RowSizesOf(in.x).Product());
    const Tensor y = Swiglu(call, AsFloat32(call, in.x), in.activate_left);
    Smooth(call, y, groups, "smooth_scales", in.smooth_scales);
    if (in.quant_mode == 0) {
      return {Quantized(
                  call, 0, element, y,
                  {.plus = SpreadOver(call, y, groups, "offsets", in.offsets)}),
              ZerosResult(call, 1, kCardlessF32, RowSizesOf(y))};
    }
    // This operator returns the factor that quantizes. The other dynamic
    // quantizers return its reciprocal.
    const Tensor scale = call.Result(1, kCardlessF32, RowSizesOf(y));
    const Tensor column =
        Reduce<ReciprocalScale>(call, scale.Unsqueeze(scale.rank()),
                                kCardlessF32, {y}, element.greatest);
    return {Quantized(call, 0, element, y, {.times = column}), scale};
  }
};

struct DequantSwigluQuant {
  static constexpr auto kOp = "npu::npu_dequant_swiglu_quant";
  static constexpr auto kSignature =
      "(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None, "
      "Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, "
      "Tensor? group_index=None, bool activate_left=False, int quant_mode=0, "
      "int? dst_type=None, int? round_mode=None, int? activate_dim=None, "
      "int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702, "
      "float glu_bias=1.0) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "dim = -1 if activate_dim is None else activate_dim\n"
      "rows = resized(x, dim, x.size(dim) // 2)[:-1]\n"
      "[*rows, fixed(x.size(-1))], rows";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, weight_scale);
    CARDLESS_ARGUMENT(Tensor, activation_scale);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, quant_scale);
    CARDLESS_ARGUMENT(Tensor, quant_offset);
    CARDLESS_ARGUMENT(Tensor, group_index);
    CARDLESS_ARGUMENT(bool, activate_left);
    CARDLESS_ARGUMENT(int64_t, quant_mode);
    CARDLESS_ARGUMENT(std::optional<int64_t>, dst_type);
    CARDLESS_ARGUMENT(std::optional<int64_t>, round_mode);
    CARDLESS_ARGUMENT(std::optional<int64_t>, activate_dim);
    CARDLESS_ARGUMENT(int64_t, swiglu_mode);
    CARDLESS_ARGUMENT(double, clamp_limit);
    CARDLESS_ARGUMENT(double, glu_alpha);
    CARDLESS_ARGUMENT(double, glu_bias);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    Tensor x = in.x;
    AcceptValues(call, "quant_mode", in.quant_mode, {0, 1});
    AcceptRange(call, "round_mode", in.round_mode.value_or(0), 0, 4);
    AcceptDtypes(call, "x", x, kFloats | kInt32s);
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
    AcceptDtypes(call, "quant_scale", in.quant_scale, kFloats);
    AcceptDtypes(call, "quant_offset", in.quant_offset, kFloats);
    const ElementType element = AcceptElementType(
        call, "dst_type", in.dst_type,
        {elements::kInt8, elements::kE4M3, elements::kE5M2, elements::kHiFloat8,
         elements::kE2M1, elements::kE1M2});
    const auto rounding = static_cast<Rounding>(in.round_mode.value_or(0));
    NotImplementedIf(call,
                     !element.is_small_float() && rounding != Rounding::kToEven,
                     "`round_mode` 1 to 4 for a result of int8");
    call.Check(
        element != elements::kHiFloat8 || rounding == Rounding::kHalfAway,
        "`round_mode` has to be 1 for a result of hifloat8");
    const int dim = call.WrapDim(in.activate_dim.value_or(-1), x.rank());
    if (dim != x.rank() - 1) {
      AcceptOnlyNone(call, "group_index", in.group_index,
                     "unless `activate_dim` is the last");
    }

    NotImplementedIf(call, in.group_index && in.group_index.rank() == 2,
                     "a `group_index` of 2 dimensions");
    const RowGroups groups(call, "group_index", in.group_index,
                           GroupList::kCounts, RowSizesOf(x).Product());
    x = Dequantized(call, x, groups, in.weight_scale, in.activation_scale,
                    in.bias);
    const Tensor y =
        SwigluInMode(call, x, dim, in.activate_left, in.swiglu_mode,
                     {in.clamp_limit, in.glu_alpha, in.glu_bias});
    if (in.quant_mode == 0) {
      return {Quantized(call, 0, element, y,
                        {.over = SpreadOver(call, y, groups, "quant_scale",
                                            in.quant_scale),
                         .plus = SpreadOver(call, y, groups, "quant_offset",
                                            in.quant_offset)},
                        rounding),
              ZerosResult(call, 1, kCardlessF32, RowSizesOf(y))};
    }
    Smooth(call, y, groups, "quant_scale", in.quant_scale);
    return QuantizedRows(call, element, y, rounding);
  }

  // Returns the dequantized `x` in float32. An int32 bias is added before the
  // scales are applied, and a float bias after.
  static Tensor Dequantized(Call call, Tensor x, const RowGroups& groups,
                            Tensor weight_scale, Tensor activation_scale,
                            Tensor bias) {
    AcceptDtypes(call, "weight_scale", weight_scale, kFloats);
    AcceptDtypes(call, "activation_scale", activation_scale, kFloats);
    AcceptDtypes(call, "bias", bias, kFloats | kInt32s);
    // The card ignores the scales and the bias for an input of floats.
    if (IsFloat(x.dtype())) return AsFloat32(call, x);
    if (activation_scale && activation_scale.numel() == RowSizesOf(x).Product())
      activation_scale = call.Reshape(activation_scale, RowSizesOf(x));
    const bool adds_last = bias && IsFloat(bias.dtype());
    bias = SpreadOver(call, x, groups, "bias", bias);
    const Tensor y = Rescaled(call, x, {.plus = adds_last ? Tensor() : bias});
    Smooth(call, y, groups, "weight_scale", weight_scale);
    return Rescale(call, y, y,
                   {.times = AcceptPerRow(call, "activation_scale",
                                          activation_scale, RowSizesOf(x)),
                    .plus = adds_last ? bias : Tensor()});
  }
};

// vllm-ascend's own variant. Its clamped form takes the two halves of a row,
// which is the vendor's `swiglu_mode` 2, and a limit of 0 does not clamp.
struct DequantSwigluQuantOfHalves {
  static constexpr auto kOp = "_C_ascend::npu_dequant_swiglu_quant";
  static constexpr auto kSignature =
      "(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None, "
      "Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, "
      "Tensor? group_index=None, bool activate_left=True, int quant_mode=0, "
      "int swiglu_mode=0, float clamp_limit=0.0, float glu_alpha=1.0, "
      "float glu_bias=0.0) -> (Tensor y, Tensor scale)";
  static constexpr auto kSizes =
      "resized(x, -1, fixed(x.size(-1))), x.shape[:-1]";

  static std::array<Tensor, 2> Plan(Call call, Tensor x, Tensor weight_scale,
                                    Tensor activation_scale, Tensor bias,
                                    Tensor quant_scale, Tensor quant_offset,
                                    Tensor group_index, bool activate_left,
                                    int64_t quant_mode, int64_t swiglu_mode,
                                    double limit, double glu_alpha,
                                    double glu_bias) {
    AcceptValues(call, "swiglu_mode", swiglu_mode, {0, 1});
    const Tensor none;
    return Invoke<2>(call, DequantSwigluQuant::kOp, x, weight_scale,
                     activation_scale, bias, quant_scale, quant_offset,
                     group_index, activate_left, quant_mode, none, none, none,
                     2 * swiglu_mode, limit == 0 ? FLT_MAX : limit, glu_alpha,
                     glu_bias);
  }
};

}  // namespace

CARDLESS_EXPORT(SwigluQuant, DequantSwigluQuant, DequantSwigluQuantOfHalves);

}  // namespace cardless
