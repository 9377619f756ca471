// Symmetric and asymmetric dynamic quantization, per token, per channel or per
// tensor.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/dynamic.h"
#include "ops/ascend/quantization/groups.h"

namespace cardless {
namespace {

// Checks the arguments that both operators share, and applies the smoothing
// scales.
class DynamicInput {
 public:
  DynamicInput(Call call, Tensor input, Tensor smooth_scales,
               Tensor group_index, std::optional<int64_t> dst_type,
               Text quant_mode, double dst_type_max)
      : call_(call),
        x_(input),
        element_(
            WithGreatest(call,
                         AcceptElementType(
                             call, "dst_type", dst_type,
                             {elements::kInt8, elements::kInt4, elements::kE4M3,
                              elements::kE5M2, elements::kHiFloat8}),
                         dst_type_max)),
        mode_(AcceptWords(call, "quant_mode", quant_mode,
                          {"pertoken", "perchannel", "pertensor"})) {
    AcceptDtypes(call, "input", input, kFloats);
    AcceptRanks(call, "input", input, mode_ == kPerChannel ? 2 : 1,
                kCardlessMaxRank);
    if (group_index)
      Require(call, "smooth_scales", smooth_scales, "with `group_index`");
    if (smooth_scales)
      x_ = Rescaled(call, x_, {.times = Smoothing(smooth_scales, group_index)});
  }

  Tensor x() const { return x_; }
  const ElementType& element() const { return element_; }

  // Returns the shape in which the scales broadcast to x().
  Shape KeptSizes() const {
    if (mode_ == kPerTensor) return Shape::Filled(x_.rank(), 1);
    Shape sizes = x_.sizes();
    sizes[mode_ == kPerToken ? -1 : -2] = 1;
    return sizes;
  }

  // Allocates the result for the scales or the offsets. Returns it, and a view
  // of it with the shape KeptSizes().
  std::array<Tensor, 2> Statistic(int result) const {
    Shape sizes = RowSizesOf(x_);
    if (mode_ == kPerChannel) sizes[-1] = x_.size(-1);
    if (mode_ == kPerTensor) sizes = {1};
    const Tensor statistic = call_.Result(result, kCardlessF32, sizes);
    return {statistic, call_.Reshape(statistic, KeptSizes())};
  }

 private:
  enum : uint8_t { kPerToken, kPerChannel, kPerTensor };

  Tensor Smoothing(Tensor scales, Tensor group_index) const {
    if (mode_ == kPerChannel) {
      AcceptOnlyNone(call_, "group_index", group_index, "for 'perchannel'");
      return AcceptPerRow(call_, "smooth_scales", scales, {x_.size(-2)});
    }
    const RowGroups groups(call_, "group_index", group_index,
                           GroupList::kTotals, RowSizesOf(x_).Product(),
                           RowGroups::kCoversRows);
    AcceptShape(call_, "smooth_scales", scales,
                groups.sizes() + Shape{x_.size(-1)});
    return SpreadOver(call_, x_, groups, "smooth_scales",
                      AsFloat32(call_, scales));
  }

  Call call_;
  Tensor x_;
  ElementType element_;
  int mode_;
};

struct DynamicQuant {
  static constexpr auto kOp = "npu::npu_dynamic_quant";
  static constexpr auto kSignature =
      "(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, "
      "int? dst_type=None, str quant_mode=\"pertoken\", "
      "float dst_type_max=0.0) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "dropped = {'pertoken': -1, 'perchannel': -2}.get(quant_mode)\n"
      "scales = reduced(input, [dropped], False) if dropped else [1]\n"
      "resized(input, -1, fixed(input.size(-1))), scales";

  static std::array<Tensor, 2> Plan(Call call, Tensor input,
                                    Tensor smooth_scales, Tensor group_index,
                                    std::optional<int64_t> dst_type,
                                    Text quant_mode, double dst_type_max) {
    const DynamicInput in(call, input, smooth_scales, group_index, dst_type,
                          quant_mode, dst_type_max);
    const auto [scale, kept] = in.Statistic(1);
    FindScales(call, kept, in.x(), in.element().greatest);
    return {Quantized(call, 0, in.element(), in.x(), {.over = kept}), scale};
  }
};

struct DynamicQuantAsymmetric : InFloat32<2> {
  static constexpr auto kOp = "npu::npu_dynamic_quant_asymmetric";
  static constexpr auto kSignature =
      "(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, "
      "int? dst_type=None, str quant_mode=\"pertoken\", "
      "float dst_type_max=0.0) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "dropped = {'pertoken': -1, 'perchannel': -2}.get(quant_mode)\n"
      "scales = reduced(input, [dropped], False) if dropped else [1]\n"
      "resized(input, -1, fixed(input.size(-1))), scales, scales";
  static auto Apply(auto low, auto high, auto least, auto greatest) {
    const auto scale = (high - low) / (greatest - least);
    return std::array{scale, greatest - high / scale};
  }

  static std::array<Tensor, 3> Plan(Call call, Tensor input,
                                    Tensor smooth_scales, Tensor group_index,
                                    std::optional<int64_t> dst_type,
                                    Text quant_mode, double dst_type_max) {
    const DynamicInput in(call, input, smooth_scales, group_index, dst_type,
                          quant_mode, dst_type_max);
    const Tensor low = call.Temporary(kCardlessF32, in.KeptSizes());
    const Tensor high = call.Temporary(kCardlessF32, in.KeptSizes());
    Reduce<Least<kInFloat32>>(call, low, kCardlessF32, {in.x()});
    Reduce<Greatest<kInFloat32>>(call, high, kCardlessF32, {in.x()});
    const auto [scale, kept_scale] = in.Statistic(1);
    const auto [offset, kept_offset] = in.Statistic(2);
    const ElementType& element = in.element();
    Map<DynamicQuantAsymmetric>(call,
                                {low, high, element.least, element.greatest},
                                kept_scale, kept_offset);
    return {Quantized(call, 0, element, in.x(),
                      {.over = kept_scale, .plus = kept_offset}),
            scale, offset};
  }
};

}  // namespace

CARDLESS_EXPORT(DynamicQuant, DynamicQuantAsymmetric);

}  // namespace cardless
