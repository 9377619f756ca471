// SwiGLU fused with MX quantization.

#include <array>
#include <cstdint>

#include "ops/ascend/quantization/blocks.h"
#include "ops/ascend/quantization/swiglu.h"

namespace cardless {
namespace {

struct SwigluMxQuant {
  static constexpr auto kOp = "npu::npu_swiglu_mx_quant";
  static constexpr auto kSignature =
      "(Tensor x, *, Tensor? group_index=None, int activate_dim=-1, bool "
      "activate_left=False, int swiglu_mode=0, float clamp_limit=7.0, float "
      "glu_alpha=1.702, float glu_bias=1.0, int group_mode=0, int axis=-1, int "
      "dst_type=296, str round_mode=\"rint\", int scale_alg=0, float "
      "max_dtype_value=0) -> (Tensor, Tensor)";
  static constexpr auto kSizes = R"(
y = list(resized(x, activate_dim, x.size(activate_dim) // 2))
scales = [*y, 2]
dim = axis % x.dim()
if group_index is None or dim == x.dim() - 1:
    scales[dim] = (y[dim] + 63) // 64
else:
    scales[dim] = y[dim] // 64 + group_index.size(0)
[*y[:-1], fixed(x.size(-1))], scales
)";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, group_index);
    CARDLESS_ARGUMENT(int64_t, activate_dim);
    CARDLESS_ARGUMENT(bool, activate_left);
    CARDLESS_ARGUMENT(int64_t, swiglu_mode);
    CARDLESS_ARGUMENT(double, clamp_limit);
    CARDLESS_ARGUMENT(double, glu_alpha);
    CARDLESS_ARGUMENT(double, glu_bias);
    CARDLESS_ARGUMENT(int64_t, group_mode);
    CARDLESS_ARGUMENT(int64_t, axis);
    CARDLESS_ARGUMENT(int64_t, dst_type);
    CARDLESS_ARGUMENT(Text, round_mode);
    CARDLESS_ARGUMENT(int64_t, scale_alg);
    CARDLESS_ARGUMENT(double, max_dtype_value);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const int rank = in.x.rank();
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptRanks(call, "x", in.x, 2, kCardlessMaxRank - 2);
    AcceptRange(call, "activate_dim", in.activate_dim, -rank, rank - 1);
    AcceptRange(call, "axis", in.axis, -rank, rank - 1);
    AcceptRange(call, "group_mode", in.group_mode, 0, 1);
    const int gated_dim = call.WrapDim(in.activate_dim, rank);
    const int dim = call.WrapDim(in.axis, rank);
    NotImplementedIf(
        call, in.group_index && gated_dim != rank - 1,
        "`group_index` with an `activate_dim` other than the last");
    const bool cuts_blocks = in.group_index && dim != rank - 1;
    if (cuts_blocks) AcceptRank(call, "x", in.x, 2);
    const MxQuantizer quantizer(
        call, MxQuantizer::AcceptEncoder(call, in.dst_type, in.round_mode),
        in.scale_alg, in.max_dtype_value);
    const Tensor y = SwigluInMode(call, AsFloat32(call, in.x), gated_dim,
                                  in.activate_left, in.swiglu_mode,
                                  {in.clamp_limit, in.glu_alpha, in.glu_bias});
    // For blocks within a row, the groups only say which rows the card may
    // leave unwritten.
    const RowGroups groups(
        call, "group_index", in.group_index,
        in.group_mode == 0 ? GroupList::kCounts : GroupList::kTotals,
        RowSizesOf(y).Product());
    return quantizer.Quantize(call.Cast(y, in.x.dtype()),
                              {call, y.sizes(), dim, kMxBlock,
                               cuts_blocks ? groups.spans() : Tensor()},
                              0, 1);
  }
};

}  // namespace

CARDLESS_EXPORT(SwigluMxQuant);

}  // namespace cardless
