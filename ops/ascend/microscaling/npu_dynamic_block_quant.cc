// Dynamic quantization with a scale of float32 for each block of a matrix.

#include <array>
#include <cstdint>

#include "ops/ascend/quantization/blocks.h"

namespace cardless {
namespace {

struct BlockScale : InFloat32<1> {
  static auto Apply(auto magnitude, auto greatest, auto most) {
    return Minimum(magnitude / greatest, most);
  }
};

// `group_list` is absent, or cuts the rows of each matrix.
std::array<Tensor, 2> QuantizeBlocks(Call call, const auto& in,
                                     Tensor group_list) {
  AcceptDtypes(call, "x", in.x, kFloats);
  AcceptRanks(call, "x", in.x, 2, 3);
  AcceptRange(call, "row_block_size", in.row_block_size, 1, INT32_MAX);
  AcceptRange(call, "col_block_size", in.col_block_size, 1, INT32_MAX);
  call.Check(in.min_scale >= 0, "`min_scale` is ", in.min_scale,
             ", but may not be negative");
  const ElementType element = AcceptElementType(
      call, "dst_type", in.dst_type,
      {elements::kInt8, elements::kE4M3, elements::kE5M2, elements::kHiFloat8});
  const Encoder encoder = {element, AcceptRounding(call, in.round_mode)};
  const double greatest = WithGreatest(call, element, in.dst_type_max).greatest;

  const int64_t rows = in.x.size(-2);
  const RowGroups groups(call, "group_list", group_list, GroupList::kTotals,
                         rows, RowGroups::kCoversRows);
  const Blocks blocks = {in.row_block_size, in.col_block_size};
  Shape sizes = in.x.sizes();
  sizes[-2] = groups ? rows / blocks.rows + group_list.size(0)
                     : BlockCount(rows, blocks.rows);
  sizes[-1] = BlockCount(sizes[-1], blocks.columns);
  const Tensor scales = call.Result(1, kCardlessF32, sizes);
  const Tensor values = CopyInFloat32(call, in.x);
  const Tensor table = Matrices(call, scales);
  blocks.FindMaxima(call, table, Matrices(call, values), groups.spans(),
                    /*skips_non_finite=*/true);
  // Despite its name, `min_scale` gives the card an upper bound.
  Map<BlockScale>(call, {table, greatest, 1 / __builtin_fabs(in.min_scale)},
                  table);
  blocks.Scale(call, Matrices(call, values), table, groups.spans(),
               /*divides=*/true);
  return {Encoded(call, 0, encoder, values), scales};
}

struct DynamicBlockQuant {
  static constexpr auto kOp = "npu::npu_dynamic_block_quant";
  static constexpr auto kSignature =
      "(Tensor x, *, float min_scale=0.0, str round_mode=\"rint\", int "
      "dst_type=1, int row_block_size=1, int col_block_size=128, float "
      "dst_type_max=0.0) -> (Tensor y, Tensor scale)";
  static constexpr auto kSizes =
      "rows = (x.size(-2) + row_block_size - 1) // row_block_size\n"
      "x, [*x.shape[:-2], rows, (x.size(-1) + col_block_size - 1) // "
      "col_block_size]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(double, min_scale);
    CARDLESS_ARGUMENT(Text, round_mode);
    CARDLESS_ARGUMENT(int64_t, dst_type);
    CARDLESS_ARGUMENT(int64_t, row_block_size);
    CARDLESS_ARGUMENT(int64_t, col_block_size);
    CARDLESS_ARGUMENT(double, dst_type_max);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    return QuantizeBlocks(call, in, {});
  }
};

struct GroupedDynamicBlockQuant {
  static constexpr auto kOp = "npu::npu_grouped_dynamic_block_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor group_list, *, float min_scale=0.0, str "
      "round_mode=\"rint\", int dst_type=291, int row_block_size=1, int "
      "col_block_size=128, int group_list_type=0, float dst_type_max=0.0) -> "
      "(Tensor, Tensor)";
  static constexpr auto kSizes =
      "rows = x.size(-2) // row_block_size + group_list.size(0)\n"
      "x, [*x.shape[:-2], rows, (x.size(-1) + col_block_size - 1) // "
      "col_block_size]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : DynamicBlockQuant::Arguments {
    CARDLESS_ARGUMENT(Tensor, group_list);
    CARDLESS_ARGUMENT(int64_t, group_list_type);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptDefault(call, "group_list_type", in.group_list_type == 0);
    return QuantizeBlocks(call, in, in.group_list);
  }
};

}  // namespace

CARDLESS_EXPORT(DynamicBlockQuant, GroupedDynamicBlockQuant);

}  // namespace cardless
