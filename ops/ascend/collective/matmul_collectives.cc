// The vendor's fused matmuls for tensor parallelism. The card overlaps each
// GEMM with its collective, while cardless runs one after the other.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "ops/ascend/collective/exchanges.h"
#include "ops/ascend/collective/products.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

constexpr DtypeSet kMatrixDtypes = kFloats | 1 << kCardlessI8;

// The arguments that all these operators have.
struct CollectiveMatmulArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, x2);
  CARDLESS_ARGUMENT(Text, hcom);
  CARDLESS_ARGUMENT(Tensor, bias);
  // These two choose how finely the card splits the communication, and which of
  // its cores drive it. Neither changes the result.
  CARDLESS_ARGUMENT(int64_t, comm_turn);
  CARDLESS_ARGUMENT(std::optional<Text>, comm_mode);

  void AcceptSchedule(Call call) const {
    AcceptRange(call, "comm_turn", comm_turn, 0);
    AcceptCommMode(call, comm_mode);
  }
};

void AcceptReduction(Call call, Text reduce_op) {
  AcceptWords(call, "reduce_op", reduce_op, {"sum", "avg", "max", "min"});
}

// Computes a @ b + bias. An int8 result is then multiplied by the scales of its
// rows and columns.
struct ScaledMatmul {
  // This has to run before anything is sent. If one rank failed after a
  // collective had started, the others would go on without it.
  void Accept(Call call) const {
    AcceptDtypes(call, "self", a, kMatrixDtypes);
    AcceptDtypeOf(call, "x2", b, "self", a);
    AcceptRank(call, "self", a, 2);
    AcceptRank(call, "x2", b, 2);
    AcceptShape(call, "x2", b, {a.size(1), b.size(1)});
    AcceptShape(call, "bias", bias, {b.size(1)});
    if (IsFloat(a.dtype())) {
      AcceptDtypeOf(call, "bias", bias, "self", a);
      return call.Check(!row_scales && !column_scales,
                        "`x1_scale` and `x2_scale` are only for int8 matrices");
    }
    Require(call, "x2_scale", column_scales, "for int8 matrices");
    AcceptShape(call, "x1_scale", row_scales, {a.size(0), 1});
    AcceptShape(call, "x2_scale", column_scales, {1, b.size(1)});
  }

  Tensor Compute(Call call) const {
    if (IsFloat(a.dtype()))
      return bias ? Invoke(call, "aten::addmm", bias, a, b)
                  : Invoke(call, "aten::mm", a, b);
    // The card ignores `output_dtype` for a packed scale, as it does for
    // floats.
    const Dtype result = column_scales.dtype() == kCardlessI64
                             ? kCardlessF16
                             : dtype.value_or(kCardlessBF16);
    return Invoke(call, "npu::npu_quant_matmul", a, b,
                  call.Flatten(column_scales), Value(),
                  row_scales ? call.Flatten(row_scales) : row_scales, bias,
                  result);
  }

  Tensor a;
  Tensor b;
  Tensor bias;
  Tensor row_scales;
  Tensor column_scales;
  std::optional<Dtype> dtype;
};

// The arguments of the two operators that shard the rows of `self`.
struct ShardedMatmulArguments : CollectiveMatmulArguments {
  CARDLESS_ARGUMENT(Tensor, self);
  CARDLESS_ARGUMENT(int64_t, world_size);
  CARDLESS_ARGUMENT(Tensor, x1_scale);
  CARDLESS_ARGUMENT(Tensor, x2_scale);
  CARDLESS_ARGUMENT(std::optional<Dtype>, output_dtype);

  // Checks these arguments, and returns the matmul that they describe.
  ScaledMatmul Matmul(Call call) const {
    AcceptSchedule(call);
    const ScaledMatmul matmul = {self,     x2,       bias,
                                 x1_scale, x2_scale, output_dtype};
    matmul.Accept(call);
    AcceptRange(call, "world_size", world_size, 1);
    return matmul;
  }
};

struct MmReduceScatter {
  static constexpr auto kOp = "npu::npu_mm_reduce_scatter_base";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x2, str hcom, int world_size, *, str "
      "reduce_op='sum', Tensor? bias=None, Tensor? x1_scale=None, Tensor? "
      "x2_scale=None, int comm_turn=0, ScalarType? output_dtype=None, str? "
      "comm_mode=None) -> Tensor";
  static constexpr auto kSizes = "[self.size(0) // world_size, x2.size(1)]";

  struct Arguments : ShardedMatmulArguments {
    CARDLESS_ARGUMENT(Text, reduce_op);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const ScaledMatmul matmul = in.Matmul(call);
    AcceptReduction(call, in.reduce_op);
    call.Check(in.self.size(0) % in.world_size == 0, "the ", in.self.size(0),
               " rows of `self` do not divide among ", in.world_size, " ranks");
    return Collective(call, "_c10d_functional::reduce_scatter_tensor",
                      matmul.Compute(call), in.reduce_op, in.world_size,
                      in.hcom);
  }
};

struct AllGatherMm {
  static constexpr auto kOp = "npu::npu_all_gather_base_mm";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x2, str hcom, int world_size, *, Tensor? "
      "bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, int "
      "gather_index=0, bool gather_output=True, int comm_turn=0, ScalarType? "
      "output_dtype=None, str? comm_mode=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "rows = self.size(0) * world_size\n"
      "[rows, x2.size(1)], [rows, self.size(1)]";

  struct Arguments : ShardedMatmulArguments {
    CARDLESS_ARGUMENT(int64_t, gather_index);
    CARDLESS_ARGUMENT(bool, gather_output);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    ScaledMatmul matmul = in.Matmul(call);
    AcceptValues(call, "gather_index", in.gather_index, {0});
    matmul.a = AllGather(call, in.self, in.world_size, in.hcom);
    matmul.row_scales = AllGather(call, in.x1_scale, in.world_size, in.hcom);
    return {matmul.Compute(call),
            in.gather_output ? matmul.a : call.Result(1, in.self.dtype(), {0})};
  }
};

// The arguments of the sharded operators that also take float8 and float4.
struct ShardedQuantArguments : CollectiveMatmulArguments {
  CARDLESS_ARGUMENT(Tensor, self);
  CARDLESS_ARGUMENT(int64_t, world_size);
  CARDLESS_ARGUMENT(Tensor, x1_scale);
  CARDLESS_ARGUMENT(Tensor, x2_scale);
  CARDLESS_ARGUMENT(Tensor, quant_scale);
  CARDLESS_ARGUMENT(int64_t, block_size);
  CARDLESS_ARGUMENT(Value, group_sizes);
  CARDLESS_ARGUMENT(bool, amax_output);
  CARDLESS_ARGUMENT(Value, y_dtype);
  CARDLESS_ARGUMENT(Value, x1_dtype);
  CARDLESS_ARGUMENT(Value, x2_dtype);
  CARDLESS_ARGUMENT(Value, x1_scale_dtype);
  CARDLESS_ARGUMENT(Value, x2_scale_dtype);

  // Checks these arguments, and returns the GEMM that they describe.
  QuantizedProduct Matmul(Call call) const {
    AcceptSchedule(call);
    AcceptRange(call, "world_size", world_size, 1);
    AcceptRank(call, "self", self, 2);
    AcceptRank(call, "x2", x2, 2);
    NotImplementedIf(call, quant_scale || amax_output || block_size != 0,
                     "`quant_scale`, `block_size` and `amax_output`");
    const QuantizedProduct product = {
        self,     x2,       bias,           x1_scale,       x2_scale,   y_dtype,
        x1_dtype, x2_dtype, x1_scale_dtype, x2_scale_dtype, group_sizes};
    if (IsFloat(self.dtype())) {
      product.AcceptFloats(call, "self", "x2", self.size(1));
      call.Check(!x1_scale && !x2_scale,
                 "`x1_scale` and `x2_scale` are only for quantized matrices");
    } else {
      Require(call, "x2_scale", x2_scale, "for quantized matrices");
      call.Check(!y_dtype.is_none(),
                 "`y_dtype` is needed for quantized matrices");
    }
    return product;
  }
};

struct QuantMmReduceScatter {
  static constexpr auto kOp = "npu::npu_quant_mm_reduce_scatter";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x2, str hcom, int world_size, *, "
      "str reduce_op='sum', Tensor? bias=None, Tensor? x1_scale=None, "
      "Tensor? x2_scale=None, Tensor? quant_scale=None, int block_size=0, "
      "int comm_turn=0, int[]? group_sizes=None, bool amax_output=False, "
      "int? y_dtype=None, int? x1_dtype=None, int? x2_dtype=None, "
      "int? x1_scale_dtype=None, int? x2_scale_dtype=None, "
      "str? comm_mode=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "[self.size(0) // world_size, fixed(x2)]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : ShardedQuantArguments {
    CARDLESS_ARGUMENT(Text, reduce_op);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const QuantizedProduct product = in.Matmul(call);
    AcceptReduction(call, in.reduce_op);
    AcceptMultiple(call, "self", in.self, 0, in.world_size);
    return {
        Collective(call, "_c10d_functional::reduce_scatter_tensor",
                   product.Compute(call), in.reduce_op, in.world_size, in.hcom),
        {}};
  }
};

struct AllGatherQuantMm {
  static constexpr auto kOp = "npu::npu_all_gather_quant_mm";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x2, str hcom, int world_size, *, "
      "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, "
      "Tensor? quant_scale=None, int block_size=0, int gather_index=0, "
      "bool gather_output=True, int comm_turn=0, int[]? group_sizes=None, "
      "bool amax_output=False, int? y_dtype=None, int? x1_dtype=None, "
      "int? x2_dtype=None, int? x1_scale_dtype=None, int? x2_scale_dtype=None, "
      "str? comm_mode=None) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "rows = self.size(0) * world_size\n"
      "[rows, fixed(x2)], [rows, self.size(1)], [1]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : ShardedQuantArguments {
    CARDLESS_ARGUMENT(int64_t, gather_index);
    CARDLESS_ARGUMENT(bool, gather_output);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    QuantizedProduct product = in.Matmul(call);
    AcceptValues(call, "gather_index", in.gather_index, {0});
    product.a = AllGather(call, in.self, in.world_size, in.hcom);
    if (product.has_row_scales())
      product.a_scales = AllGather(call, in.x1_scale, in.world_size, in.hcom);
    return {product.Compute(call),
            in.gather_output ? product.a : call.Result(1, in.self.dtype(), {0}),
            {}};
  }
};

// Sums `term` over the ranks as if it travelled in int8. The columns are in
// units of `sent` on the way out, and of `returned` on the way back.
Tensor SumThroughInt8(Call call, Tensor term, Tensor sent, Tensor returned,
                      Text group) {
  const auto levels = [&](Tensor values, Tensor unit) {
    const Tensor ratio =
        Invoke(call, "aten::div.Tensor", call.Cast(values, kCardlessF32), unit);
    return Invoke(call, "aten::clamp", Invoke(call, "aten::round", ratio), -128,
                  127);
  };
  const Tensor sum = Collective(call, "_c10d_functional::all_reduce",
                                levels(term, sent), "sum", group);
  return call.Cast(
      Invoke(call, "aten::mul.Tensor",
             levels(Invoke(call, "aten::mul.Tensor", sum, sent), returned),
             returned),
      term.dtype());
}

struct MmAllReduce {
  static constexpr auto kOp = "npu::npu_mm_all_reduce_base";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum', Tensor? "
      "bias=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, "
      "Tensor? x3=None, Tensor? dequant_scale=None, Tensor? "
      "pertoken_scale=None, Tensor? comm_quant_scale_1=None, Tensor? "
      "comm_quant_scale_2=None, int antiquant_group_size=0, int comm_turn=0, "
      "int[]? group_sizes=None, int? y_dtype=None, int? x1_dtype=None, int? "
      "x2_dtype=None, int? dequant_scale_dtype=None, int? "
      "pertoken_scale_dtype=None, int comm_quant_mode=0, str? comm_mode=None) "
      "-> Tensor";
  static constexpr auto kSizes = "resized(x1, -1, fixed(x2))";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : CollectiveMatmulArguments {
    CARDLESS_ARGUMENT(Tensor, x1);
    CARDLESS_ARGUMENT(Text, reduce_op);
    CARDLESS_ARGUMENT(Tensor, antiquant_scale);
    CARDLESS_ARGUMENT(Tensor, antiquant_offset);
    CARDLESS_ARGUMENT(Tensor, x3);
    CARDLESS_ARGUMENT(Tensor, dequant_scale);
    CARDLESS_ARGUMENT(Tensor, pertoken_scale);
    CARDLESS_ARGUMENT(Tensor, comm_quant_scale_1);
    CARDLESS_ARGUMENT(Tensor, comm_quant_scale_2);
    CARDLESS_ARGUMENT(int64_t, antiquant_group_size);
    CARDLESS_ARGUMENT(Value, group_sizes);
    CARDLESS_ARGUMENT(Value, y_dtype);
    CARDLESS_ARGUMENT(Value, x1_dtype);
    CARDLESS_ARGUMENT(Value, x2_dtype);
    CARDLESS_ARGUMENT(Value, dequant_scale_dtype);
    CARDLESS_ARGUMENT(Value, pertoken_scale_dtype);
    CARDLESS_ARGUMENT(int64_t, comm_quant_mode);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    in.AcceptSchedule(call);
    AcceptReduction(call, in.reduce_op);
    NotImplementedIf(call, in.comm_quant_mode != 0, "`comm_quant_mode` ",
                     in.comm_quant_mode);
    AcceptDtypes(call, "x1", in.x1,
                 kMatrixDtypes | kFloat8s | 1 << kCardlessU8);
    AcceptRanks(call, "x1", in.x1, 2, kCardlessMaxRank);
    const Shape rows = in.x1.sizes().First(in.x1.rank() - 1);
    const Tensor a = call.Reshape(in.x1, {rows.Product(), in.x1.size(-1)});
    const bool is_float = IsFloat(a.dtype());
    call.Check(is_float != static_cast<bool>(in.dequant_scale) &&
                   (!is_float || !in.pertoken_scale),
               "`dequant_scale` is needed for a quantized `x1`. It and "
               "`pertoken_scale` are only for that");
    call.Check(in.antiquant_scale ? is_float : !in.antiquant_offset,
               "`antiquant_scale` is for a float `x1`, and `antiquant_offset` "
               "needs it");

    Tensor term;
    if (!is_float && (a.dtype() != kCardlessI8 || !in.x1_dtype.is_none())) {
      call.Check(!in.y_dtype.is_none(),
                 "`y_dtype` is needed for floats of 4 or 8 bits");
      term = QuantizedProduct{a,
                              in.x2,
                              in.bias,
                              in.pertoken_scale,
                              in.dequant_scale,
                              in.y_dtype,
                              in.x1_dtype,
                              in.x2_dtype,
                              in.pertoken_scale_dtype,
                              in.dequant_scale_dtype,
                              in.group_sizes}
                 .Compute(call);
    } else if (!in.group_sizes.is_none() || !in.x1_dtype.is_none() ||
               (!in.x2_dtype.is_none() && !in.antiquant_scale) ||
               !in.dequant_scale_dtype.is_none() ||
               !in.pertoken_scale_dtype.is_none()) {
      NotImplementedIf(call, true,
                       "`group_sizes` and the arguments that name an input's "
                       "dtype, unless `x1` holds floats of 4 or 8 bits");
    } else if (in.antiquant_scale) {
      term = Invoke(call, "npu::npu_weight_quant_batchmatmul", a, in.x2,
                    in.antiquant_scale, in.antiquant_offset, Value(), Value(),
                    in.bias, in.antiquant_group_size, 0, in.x2_dtype);
    } else {
      const ScaledMatmul matmul = {a,
                                   in.x2,
                                   in.bias,
                                   in.pertoken_scale,
                                   in.dequant_scale,
                                   is_float ? a.dtype()
                                   : in.dequant_scale.dtype() == kCardlessBF16
                                       ? kCardlessBF16
                                       : kCardlessF16};
      if (is_float) matmul.Accept(call);
      term = matmul.Compute(call);
    }
    term = call.Reshape(term, rows + Shape{term.size(1)});
    AcceptShape(call, "x3", in.x3, term.sizes());
    AcceptDtypeOf(call, "x3", in.x3, "the result", term);
    if (in.x3) term = Invoke(call, "aten::add.Tensor", term, in.x3);
    if (in.comm_quant_scale_1 || in.comm_quant_scale_2) {
      AcceptWords(call, "reduce_op", in.reduce_op, {"sum"});
      const auto accept = [&](const char* name, Tensor scales) {
        Require(call, name, scales, "for quantized communication");
        AcceptDtypeOf(call, name, scales, "the result", term);
        const int64_t n = term.size(-1);
        AcceptShape(call, name, scales,
                    scales.rank() == 2 ? Shape{1, n} : Shape{n});
      };
      accept("comm_quant_scale_1", in.comm_quant_scale_1);
      accept("comm_quant_scale_2", in.comm_quant_scale_2);
      return SumThroughInt8(call, term, in.comm_quant_scale_1,
                            in.comm_quant_scale_2, in.hcom);
    }
    return Collective(call, "_c10d_functional::all_reduce", term, in.reduce_op,
                      in.hcom);
  }
};

}  // namespace

CARDLESS_EXPORT(MmReduceScatter, AllGatherMm, QuantMmReduceScatter,
                AllGatherQuantMm, MmAllReduce);

}  // namespace cardless
