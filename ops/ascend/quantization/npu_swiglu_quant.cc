#include <array>
#include <cstdint>
#include <optional>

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
  // The vendor's `dst_type` is a ScalarType, but a plugin's cannot be quint4x2.
  static constexpr auto kSignature =
      "(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None, "
      "Tensor? group_index=None, bool activate_left=False, int quant_mode=0, "
      "int group_list_type=0, int? dst_type=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "resized(x, -1, fixed(x.size(-1))), x.shape[:-1]";
  static constexpr int64_t kMostColumns = 8192;

  static std::array<Tensor, 2> Plan(Call call, Tensor x, Tensor smooth_scales,
                                    Tensor offsets, Tensor group_index,
                                    bool activate_left, int64_t quant_mode,
                                    int64_t group_list_type,
                                    std::optional<int64_t> dst_type) {
    AcceptValues(call, "quant_mode", quant_mode, {0, 1});
    AcceptValues(call, "group_list_type", group_list_type, {0, 1});
    AcceptDtypes(call, "x", x, kFloats);
    AcceptRanks(call, "x", x, 2, kVendorMaxRank);
    AcceptRange(call, "x.size(-1)", x.size(-1), 0, kMostColumns);
    AcceptDtypes(call, "smooth_scales", smooth_scales, kWideFloats);
    AcceptDtypes(call, "offsets", offsets, kWideFloats);
    AcceptDtypes(call, "group_index", group_index, kInt32s);
    Element element = AcceptElement(call, "dst_type", dst_type,
                                    {elements::kInt8, elements::kInt4});
    if (element.is_nibble()) {  // Only here, two go into an int8.
      element.storage = kCardlessI8;
      element.per_word = 2;
    }

    const Groups groups(call, "group_index", group_index,
                        static_cast<GroupList>(group_list_type),
                        RowSizesOf(x).Product());
    const Tensor y = Swiglu(call, AsFloat32(call, x), activate_left);
    Smooth(call, y, groups, "smooth_scales", smooth_scales);
    if (quant_mode == 0) {
      call.Check(smooth_scales && offsets
                     ? smooth_scales.sizes() == offsets.sizes()
                     : !smooth_scales && !offsets,
                 "`smooth_scales` and `offsets` need the same shape when "
                 "`quant_mode` is 0");
      return {
          Quantized(call, 0, element, y,
                    {.plus = SpreadOver(call, y, groups, "offsets", offsets)}),
          ZerosResult(call, 1, kCardlessF32, RowSizesOf(y))};
    }
    // Unlike all other dynamic scales, this one is the factor that quantises.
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

  static std::array<Tensor, 2> Plan(
      Call call, Tensor x, Tensor weight_scale, Tensor activation_scale,
      Tensor bias, Tensor quant_scale, Tensor quant_offset, Tensor group_index,
      bool activate_left, int64_t quant_mode, std::optional<int64_t> dst_type,
      std::optional<int64_t> round_mode, std::optional<int64_t> activate_dim,
      int64_t swiglu_mode, double limit, double alpha, double glu_bias) {
    AcceptValues(call, "quant_mode", quant_mode, {0, 1});
    AcceptRange(call, "swiglu_mode", swiglu_mode, 0, 2);
    AcceptRange(call, "round_mode", round_mode.value_or(0), 0, 4);
    NotImplementedIf(call, round_mode.value_or(0) != 0, "`round_mode` 1 to 4");
    call.Check(limit > 0 && __builtin_isfinite(limit) &&
                   __builtin_isfinite(alpha) && __builtin_isfinite(glu_bias),
               "`clamp_limit` has to be positive, and it, `glu_alpha` and "
               "`glu_bias` finite");
    AcceptDtypes(call, "x", x, kHalves | kInt32s);
    AcceptRanks(call, "x", x, 2, kVendorMaxRank);
    AcceptDtypes(call, "quant_scale", quant_scale, kFloats);
    AcceptDtypes(call, "quant_offset", quant_offset, kFloats);
    AcceptDtypes(call, "group_index", group_index, kInt64s);
    const Element element =
        AcceptElement(call, "dst_type", dst_type,
                      {elements::kInt8, elements::kE4M3, elements::kE5M2,
                       elements::kE2M1, elements::kE1M2});
    const int dim = call.WrapDim(activate_dim.value_or(-1), x.rank());
    if (dim != x.rank() - 1) {
      AcceptOnlyNone(call, "group_index", group_index,
                     "unless `activate_dim` is the last");
    }

    const Groups groups(call, "group_index", group_index, GroupList::kCounts,
                        RowSizesOf(x).Product());
    x = Dequantized(call, x, groups, weight_scale, activation_scale, bias);
    GatedParts parts(call, x, dim, activate_left);
    if (swiglu_mode == 1) {
      Shape strides = x.strides();
      strides[dim] *= 2;
      parts.gate = x.Strided(parts.gate.sizes(), strides);
      parts.value = x.Strided(parts.gate.sizes(), strides, x.stride(dim));
    }
    const Tensor y =
        Swiglu(call, parts.gate, parts.value,
               swiglu_mode == 0 ? SwigluOptions()
                                : SwigluOptions{limit, alpha, glu_bias});
    if (quant_mode == 0) {
      return {
          Quantized(
              call, 0, element, y,
              {.over = SpreadOver(call, y, groups, "quant_scale", quant_scale),
               .plus =
                   SpreadOver(call, y, groups, "quant_offset", quant_offset)}),
          ZerosResult(call, 1, kCardlessF32, RowSizesOf(y))};
    }
    Smooth(call, y, groups, "quant_scale", quant_scale);
    const Tensor scales = call.Result(1, kCardlessF32, RowSizesOf(y));
    return {QuantizeRows(call, QuantizedResult(call, 0, element, y.sizes()),
                         scales, y, element),
            scales};
  }

  // In float32. A bias of int32 comes before the scales, and one of floats
  // after them.
  static Tensor Dequantized(Call call, Tensor x, const Groups& groups,
                            Tensor weight_scale, Tensor activation_scale,
                            Tensor bias) {
    AcceptDtypes(call, "weight_scale", weight_scale, kWideFloats);
    AcceptDtypes(call, "activation_scale", activation_scale, kWideFloats);
    AcceptDtypes(call, "bias", bias, kFloats | kInt32s);
    if (IsFloat(x.dtype())) {
      const char* const when = "for an input of floats";
      AcceptOnlyNone(call, "activation_scale", activation_scale, when);
      AcceptOnlyNone(call, "bias", bias, when);
      return AsFloat32(call, x);
    }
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

}  // namespace

CARDLESS_EXPORT(SwigluQuant, DequantSwigluQuant);

}  // namespace cardless
