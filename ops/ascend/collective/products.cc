// The vendor's products of tensor parallelism. The card overlaps each with its
// collective; here one follows the other.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

constexpr DtypeSet kFactors = kHalves | 1 << kCardlessI8;

// One of PyTorch's functional collectives, which the stream then waits for.
Tensor Collective(Call call, const char* name, const auto&... arguments) {
  return Invoke(call, "_c10d_functional::wait_tensor",
                Invoke(call, name, arguments...));
}

Tensor AllGather(Call call, Tensor rows, int64_t ranks, Text group) {
  return rows ? Collective(call, "_c10d_functional::all_gather_into_tensor",
                           rows, ranks, group)
              : rows;
}

// Gives whether the vector cores communicate, which int8 needs.
bool AcceptSchedule(Call call, int64_t turns, std::optional<Text> mode) {
  AcceptValues(call, "comm_turn", turns, {0});
  return mode && AcceptWords(call, "comm_mode", *mode, {"ai_cpu", "aiv"}) == 1;
}

// (a b + bias), times the scales of its rows and columns if a is int8.
struct ScaledProduct {
  // Before anything is sent, since the other ranks would go on without this
  // one.
  void Accept(Call call, bool may_be_int8) const {
    AcceptDtypes(call, "self", a, kFactors);
    AcceptDtypeOf(call, "x2", b, "self", a);
    AcceptRank(call, "self", a, 2);
    AcceptRank(call, "x2", b, 2);
    AcceptShape(call, "x2", b, {a.size(1), b.size(1)});
    AcceptShape(call, "bias", bias, {b.size(1)});
    if (IsFloat(a.dtype())) {
      AcceptDtypeOf(call, "bias", bias, "self", a);
      return call.Check(!row_scales && !column_scales &&
                            dtype.value_or(a.dtype()) == a.dtype(),
                        "`x1_scale`, `x2_scale` and `output_dtype` are only "
                        "for int8 factors");
    }
    call.Check(may_be_int8, "int8 factors need comm_mode='aiv'");
    Require(call, "x2_scale", column_scales, "for int8 factors");
    AcceptShape(call, "x1_scale", row_scales, {a.size(0), 1});
    AcceptShape(call, "x2_scale", column_scales, {1, b.size(1)});
  }

  Tensor Compute(Call call) const {
    if (IsFloat(a.dtype()))
      return bias ? Invoke(call, "aten::addmm", bias, a, b)
                  : Invoke(call, "aten::mm", a, b);
    const Dtype usual =
        column_scales.dtype() == kCardlessI64 ? kCardlessF16 : kCardlessBF16;
    return Invoke(call, "npu::npu_quant_matmul", a, b,
                  call.Flatten(column_scales), Value(),
                  row_scales ? call.Flatten(row_scales) : row_scales, bias,
                  dtype.value_or(usual));
  }

  Tensor a;
  Tensor b;
  Tensor bias;
  Tensor row_scales;
  Tensor column_scales;
  std::optional<Dtype> dtype;
};

struct MmReduceScatter {
  static constexpr auto kOp = "npu::npu_mm_reduce_scatter_base";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x2, str hcom, int world_size, *, str "
      "reduce_op='sum', Tensor? bias=None, Tensor? x1_scale=None, Tensor? "
      "x2_scale=None, int comm_turn=0, ScalarType? output_dtype=None, str? "
      "comm_mode=None) -> Tensor";
  static constexpr auto kSizes = "[self.size(0) // world_size, x2.size(1)]";

  static Tensor Plan(Call call, Tensor a, Tensor b, Text group, int64_t ranks,
                     Text reduction, Tensor bias, Tensor row_scales,
                     Tensor column_scales, int64_t turns,
                     std::optional<Dtype> dtype, std::optional<Text> mode) {
    const ScaledProduct product = {a,    b, bias, row_scales, column_scales,
                                   dtype};
    product.Accept(call, AcceptSchedule(call, turns, mode));
    AcceptWords(call, "reduce_op", reduction, {"sum"});
    AcceptRange(call, "world_size", ranks, 1);
    call.Check(a.size(0) % ranks == 0, "the ", a.size(0),
               " rows of `self` do not divide among ", ranks, " ranks");
    return Collective(call, "_c10d_functional::reduce_scatter_tensor",
                      product.Compute(call), reduction, ranks, group);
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

  static std::array<Tensor, 2> Plan(Call call, Tensor a, Tensor b, Text group,
                                    int64_t ranks, Tensor bias,
                                    Tensor row_scales, Tensor column_scales,
                                    int64_t gathered_factor,
                                    bool returns_gathered, int64_t turns,
                                    std::optional<Dtype> dtype,
                                    std::optional<Text> mode) {
    ScaledProduct product = {a, b, bias, row_scales, column_scales, dtype};
    product.Accept(call, AcceptSchedule(call, turns, mode));
    AcceptValues(call, "gather_index", gathered_factor, {0});
    AcceptRange(call, "world_size", ranks, 1);
    product.a = AllGather(call, a, ranks, group);
    product.row_scales = AllGather(call, row_scales, ranks, group);
    return {product.Compute(call),
            returns_gathered ? product.a : call.Result(1, a.dtype(), {0})};
  }
};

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

  static Tensor Plan(Call call, Tensor x1, Tensor b, Text group, Text reduction,
                     Tensor bias, Tensor weight_scale, Tensor weight_offset,
                     Tensor addend, Tensor column_scales, Tensor row_scales,
                     Tensor first_link_scale, Tensor second_link_scale,
                     int64_t group_size, int64_t turns,
                     List<int64_t> group_sizes, Value y_dtype, Value x1_dtype,
                     Value x2_dtype, Value column_dtype, Value row_dtype,
                     int64_t link_mode, std::optional<Text> mode) {
    AcceptSchedule(call, turns, mode);
    AcceptWords(call, "reduce_op", reduction, {"sum"});
    NotImplementedIf(call,
                     first_link_scale || second_link_scale || link_mode != 0,
                     "quantised communication");
    for (const Value option : {Value(group_sizes), y_dtype, x1_dtype, x2_dtype,
                               column_dtype, row_dtype})
      NotImplementedIf(call, !option.is_none(),
                       "`group_sizes` and the arguments that name a dtype");
    AcceptDtypes(call, "x1", x1, kFactors);
    AcceptRanks(call, "x1", x1, 2, 3);
    const Shape rows = x1.sizes().First(x1.rank() - 1);
    const Tensor a = call.Reshape(x1, {rows.Product(), x1.size(-1)});
    const bool is_float = IsFloat(a.dtype());
    call.Check(is_float != static_cast<bool>(column_scales) &&
                   (!is_float || !row_scales),
               "`dequant_scale` is needed for an int8 `x1`. It and "
               "`pertoken_scale` are only for that");
    call.Check(weight_scale ? is_float : !weight_offset && group_size == 0,
               "`antiquant_scale` is for a float `x1`, and the other antiquant "
               "arguments need it");

    Tensor term;
    if (weight_scale) {
      term =
          Invoke(call, "npu::npu_weight_quant_batchmatmul", a, b, weight_scale,
                 weight_offset, Value(), Value(), bias, group_size);
    } else {
      const ScaledProduct product = {a,
                                     b,
                                     bias,
                                     row_scales,
                                     column_scales,
                                     is_float ? a.dtype()
                                     : column_scales.dtype() == kCardlessBF16
                                         ? kCardlessBF16
                                         : kCardlessF16};
      if (is_float) product.Accept(call, /*may_be_int8=*/false);
      term = product.Compute(call);
    }
    term = call.Reshape(term, rows + Shape{term.size(1)});
    AcceptShape(call, "x3", addend, term.sizes());
    AcceptDtypeOf(call, "x3", addend, "the result", term);
    if (addend) term = Invoke(call, "aten::add.Tensor", term, addend);
    return Collective(call, "_c10d_functional::all_reduce", term, reduction,
                      group);
  }
};

}  // namespace

CARDLESS_EXPORT(MmReduceScatter, AllGatherMm, MmAllReduce);

}  // namespace cardless
