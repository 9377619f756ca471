// The vendor's GEMMs that are fused with an all-to-all, for expert and sequence
// parallelism. cardless runs one after the other.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/plugin/invoke.h"
#include "ops/ascend/collective/exchanges.h"
#include "ops/ascend/collective/products.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// The numbers of rows that a rank exchanges with each rank for each expert.
// The list is ordered by rank first, and so are the rows on the wire.
class RowCounts {
 public:
  RowCounts(Call call, const char* name, List<int64_t> counts, int ranks,
            int64_t experts)
      : counts_(counts), ranks_(ranks), experts_(experts) {
    call.Check(counts.size() == ranks * experts, "`", name, "` has ",
               counts.size(), " entries, but needs one for each of ", ranks,
               " ranks and ", experts, " local experts");
    for (int i = 0; i < counts.size(); ++i)
      AcceptRange(call, name, counts[i], 0, INT32_MAX);
  }

  int64_t OfRank(int rank) const { return Sum(rank * experts_, 1, experts_); }
  int64_t OfExpert(int64_t expert) const {
    return Sum(expert, experts_, ranks_);
  }
  int64_t total() const { return Sum(0, 1, counts_.size()); }

  // Reorders rows from the wire's order to that by expert first, or back.
  Tensor Regroup(Call call, Tensor rows, bool to_experts) const {
    if (experts_ == 1) return rows;
    const Tensor out = call.Temporary(rows.dtype(), rows.sizes());
    int64_t on_wire = 0;
    std::vector<int64_t> next(experts_);
    for (int64_t expert = 1; expert < experts_; ++expert)
      next[expert] = next[expert - 1] + OfExpert(expert - 1);
    for (int i = 0; i < counts_.size(); ++i) {
      const int64_t count = counts_[i];
      if (count == 0) continue;
      int64_t& by_expert = next[i % experts_];
      call.Copy(out.Narrow(0, to_experts ? by_expert : on_wire, count),
                rows.Narrow(0, to_experts ? on_wire : by_expert, count));
      on_wire += count;
      by_expert += count;
    }
    return out;
  }

 private:
  int64_t Sum(int64_t first, int64_t step, int64_t count) const {
    int64_t sum = 0;
    for (int64_t i = 0; i < count; ++i)
      sum += counts_[static_cast<int>(first + i * step)];
    return sum;
  }

  List<int64_t> counts_;
  int ranks_;
  int64_t experts_;
};

struct ExpertGemmArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, gmm_x);
  CARDLESS_ARGUMENT(Tensor, gmm_weight);
  CARDLESS_ARGUMENT(Text, hcom);
  CARDLESS_ARGUMENT(int64_t, ep_world_size);
  CARDLESS_ARGUMENT(List<int64_t>, send_counts);
  CARDLESS_ARGUMENT(List<int64_t>, recv_counts);
  CARDLESS_ARGUMENT(Tensor, send_counts_tensor);
  CARDLESS_ARGUMENT(Tensor, recv_counts_tensor);
  CARDLESS_ARGUMENT(Tensor, mm_x);
  CARDLESS_ARGUMENT(Tensor, mm_weight);
  CARDLESS_ARGUMENT(std::optional<Text>, comm_mode);

  // Checks these arguments, and returns the number of ranks.
  int Accept(Call call) const {
    AcceptCommMode(call, comm_mode);
    AcceptRank(call, "gmm_x", gmm_x, 2);
    AcceptRank(call, "gmm_weight", gmm_weight, 3);
    AcceptNonEmpty(call, "gmm_weight", gmm_weight);
    AcceptRange(call, "ep_world_size", ep_world_size, 1, INT16_MAX);
    AcceptDefault(call, "send_counts_tensor", !send_counts_tensor);
    AcceptDefault(call, "recv_counts_tensor", !recv_counts_tensor);
    if (mm_x) Require(call, "mm_weight", mm_weight, "with `mm_x`");
    if (mm_weight) Require(call, "mm_x", mm_x, "with `mm_weight`");
    AcceptRank(call, "mm_x", mm_x, 2);
    AcceptRank(call, "mm_weight", mm_weight, 2);
    return static_cast<int>(ep_world_size);
  }
};

// In `routed`, `b` and the scales by blocks have a first dimension of experts.
struct ExpertProducts {
  QuantizedProduct routed;
  QuantizedProduct shared;
};

Tensor ExpertPart(Tensor table, int64_t expert) {
  return table.Strided(table.sizes().From(1), table.strides().From(1),
                       expert * table.stride(0));
}

class ExpertExchange {
 public:
  ExpertExchange(Call call, const ExpertGemmArguments& in)
      : call_(call),
        group_(in.hcom),
        ranks_(in.Accept(call)),
        sent_(call, "send_counts", in.send_counts, ranks_,
              in.gmm_weight.size(0)),
        received_(call, "recv_counts", in.recv_counts, ranks_,
                  in.gmm_weight.size(0)) {
    call.Check(sent_.total() == in.gmm_x.size(0), "`send_counts` sums to ",
               sent_.total(), ", but `gmm_x` has ", in.gmm_x.size(0), " rows");
  }

  std::array<Tensor, 3> ThenMultiply(ExpertProducts products,
                                     bool returns_rows) const {
    const Tensor shared = SharedResult(products);
    QuantizedProduct& routed = products.routed;
    routed.a = received_.Regroup(call_, Send(routed.a), true);
    if (routed.has_row_scales())
      routed.a_scales = received_.Regroup(call_, Send(routed.a_scales), true);
    return {Multiply(routed, received_), shared,
            returns_rows ? routed.a : Tensor()};
  }

  std::array<Tensor, 2> AfterMultiplying(const ExpertProducts& products) const {
    const Tensor shared = SharedResult(products);
    return {Send(sent_.Regroup(call_, Multiply(products.routed, sent_), false)),
            shared};
  }

 private:
  Tensor SharedResult(const ExpertProducts& products) const {
    return products.shared.a ? products.shared.Compute(call_) : Tensor();
  }

  Tensor Send(Tensor rows) const {
    return AllToAll(
        call_, rows, ranks_, group_,
        [&](int rank) { return sent_.OfRank(rank); },
        [&](int rank) { return received_.OfRank(rank); });
  }

  Tensor Multiply(const QuantizedProduct& all, const RowCounts& counts) const {
    Tensor out;
    for (int64_t expert = 0, start = 0; expert < all.b.size(0); ++expert) {
      const int64_t count = counts.OfExpert(expert);
      // The first expert gives the result its dtype, even without rows.
      if (count == 0 && out) continue;
      QuantizedProduct one = all;
      one.a = all.a.Narrow(0, start, count);
      one.b = ExpertPart(all.b, expert);
      if (all.has_row_scales())
        one.a_scales = all.a_scales.Narrow(0, start, count);
      if (all.b_scales && all.b_scales.rank() > 1)
        one.b_scales = ExpertPart(all.b_scales, expert);
      const Tensor part = one.Compute(call_);
      if (!out)
        out = call_.Temporary(part.dtype(), {all.a.size(0), part.size(1)});
      call_.Copy(out.Narrow(0, start, count), part);
      start += count;
    }
    return out;
  }

  Call call_;
  Text group_;
  int ranks_;
  RowCounts sent_;
  RowCounts received_;
};

struct FloatExpertArguments : ExpertGemmArguments {
  CARDLESS_ARGUMENT(bool, trans_gmm_weight);
  CARDLESS_ARGUMENT(bool, trans_mm_weight);

  ExpertProducts Products(Call call) const {
    const ExpertProducts products = {
        {gmm_x, trans_gmm_weight ? gmm_weight.MoveLast(1) : gmm_weight},
        {mm_x, mm_x && trans_mm_weight ? mm_weight.MoveLast(0) : mm_weight}};
    QuantizedProduct{gmm_x, ExpertPart(products.routed.b, 0)}.AcceptFloats(
        call, "gmm_x", "gmm_weight", gmm_x.size(1));
    if (mm_x)
      products.shared.AcceptFloats(call, "mm_x", "mm_weight", mm_x.size(1));
    return products;
  }
};

struct AllToAllvGmm {
  static constexpr auto kOp = "npu::npu_alltoallv_gmm";
  static constexpr auto kSignature =
      "(Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size, "
      "int[] send_counts, int[] recv_counts, *, "
      "Tensor? send_counts_tensor=None, Tensor? recv_counts_tensor=None, "
      "Tensor? mm_x=None, Tensor? mm_weight=None, bool trans_gmm_weight=False, "
      "bool trans_mm_weight=False, bool permute_out_flag=False, "
      "str? comm_mode=None) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "rows, n = sum(recv_counts), fixed(gmm_weight, mm_weight)\n"
      "[rows, n], [(gmm_x if mm_x is None else mm_x).size(0), n], "
      "[rows, gmm_x.size(1)]";

  struct Arguments : FloatExpertArguments {
    CARDLESS_ARGUMENT(bool, permute_out_flag);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    const ExpertExchange exchange(call, in);
    return exchange.ThenMultiply(in.Products(call), in.permute_out_flag);
  }
};

struct GmmAllToAllv {
  static constexpr auto kOp = "npu::npu_gmm_alltoallv";
  static constexpr auto kSignature =
      "(Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size, "
      "int[] send_counts, int[] recv_counts, *, "
      "Tensor? send_counts_tensor=None, Tensor? recv_counts_tensor=None, "
      "Tensor? mm_x=None, Tensor? mm_weight=None, bool trans_gmm_weight=False, "
      "bool trans_mm_weight=False, str? comm_mode=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "n = fixed(gmm_weight, mm_weight)\n"
      "[sum(recv_counts), n], [(gmm_x if mm_x is None else mm_x).size(0), n]";

  using Arguments = FloatExpertArguments;

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const ExpertExchange exchange(call, in);
    return exchange.AfterMultiplying(in.Products(call));
  }
};

struct QuantizedExpertArguments : ExpertGemmArguments {
  CARDLESS_ARGUMENT(Tensor, gmm_x_scale);
  CARDLESS_ARGUMENT(Tensor, gmm_weight_scale);
  CARDLESS_ARGUMENT(Tensor, mm_x_scale);
  CARDLESS_ARGUMENT(Tensor, mm_weight_scale);
  CARDLESS_ARGUMENT(std::optional<int64_t>, gmm_x_quant_mode);
  CARDLESS_ARGUMENT(std::optional<int64_t>, gmm_weight_quant_mode);
  CARDLESS_ARGUMENT(std::optional<int64_t>, mm_x_quant_mode);
  CARDLESS_ARGUMENT(std::optional<int64_t>, mm_weight_quant_mode);
  CARDLESS_ARGUMENT(Shape, group_size);
  CARDLESS_ARGUMENT(Value, gmm_y_dtype);
  CARDLESS_ARGUMENT(Value, gmm_x_dtype);
  CARDLESS_ARGUMENT(Value, gmm_weight_dtype);
  CARDLESS_ARGUMENT(Value, gmm_x_scale_dtype);
  CARDLESS_ARGUMENT(Value, gmm_weight_scale_dtype);
  CARDLESS_ARGUMENT(Value, mm_y_dtype);
  CARDLESS_ARGUMENT(Value, mm_x_dtype);
  CARDLESS_ARGUMENT(Value, mm_weight_dtype);
  CARDLESS_ARGUMENT(Value, mm_x_scale_dtype);
  CARDLESS_ARGUMENT(Value, mm_weight_scale_dtype);

  // Mode 1 has one scale for a whole tensor, and mode 6 has MX scales.
  static void AcceptScales(Call call, const char* name, const char* mode_name,
                           std::optional<int64_t> mode, Tensor scales,
                           Tensor values) {
    if (mode) AcceptValues(call, mode_name, *mode, {1, 6});
    Require(call, name, scales, "for a quantized GEMM");
    if (mode.value_or(scales.rank() == 1 ? 1 : 6) == 1)
      return AcceptShape(call, name, scales, {1});
    AcceptRank(call, name, scales, values.rank() + 1);
  }

  ExpertProducts Products(Call call) const {
    AcceptScales(call, "gmm_x_scale", "gmm_x_quant_mode", gmm_x_quant_mode,
                 gmm_x_scale, gmm_x);
    AcceptScales(call, "gmm_weight_scale", "gmm_weight_quant_mode",
                 gmm_weight_quant_mode, gmm_weight_scale, gmm_weight);
    const auto accept_first_size = [&](const char* name, Tensor scales,
                                       Tensor values) {
      if (scales.rank() == 1) return;
      AcceptShape(call, name, scales,
                  Shape{values.size(0)} + scales.sizes().From(1));
    };
    accept_first_size("gmm_x_scale", gmm_x_scale, gmm_x);
    accept_first_size("gmm_weight_scale", gmm_weight_scale, gmm_weight);
    if (mm_x) {
      AcceptScales(call, "mm_x_scale", "mm_x_quant_mode", mm_x_quant_mode,
                   mm_x_scale, mm_x);
      AcceptScales(call, "mm_weight_scale", "mm_weight_quant_mode",
                   mm_weight_quant_mode, mm_weight_scale, mm_weight);
      call.Check(!mm_y_dtype.is_none(), "`mm_y_dtype` is needed with `mm_x`");
    }
    // A size of 0 is inferred, and the shapes of the scales leave one choice.
    const Shape mx_group = {1, 1, 32};
    for (int i = 0; i < group_size.size(); ++i) {
      call.Check(group_size.size() == 3 &&
                     (group_size[i] == 0 ||
                      (gmm_x_scale.rank() > 1 && group_size[i] == mx_group[i])),
                 "`group_size` is ", group_size,
                 ", but has to be zeros, or [1, 1, 32] for MX scales");
    }
    const auto groups = [&](Tensor scales) {
      if (!scales || scales.rank() == 1) return Value();
      return ListOf(call, 3, [&](int i) { return mx_group[i]; });
    };
    return {{gmm_x,
             gmm_weight,
             {},
             gmm_x_scale,
             gmm_weight_scale,
             gmm_y_dtype,
             gmm_x_dtype,
             gmm_weight_dtype,
             gmm_x_scale_dtype,
             gmm_weight_scale_dtype,
             groups(gmm_x_scale)},
            {mm_x,
             mm_weight,
             {},
             mm_x_scale,
             mm_weight_scale,
             mm_y_dtype,
             mm_x_dtype,
             mm_weight_dtype,
             mm_x_scale_dtype,
             mm_weight_scale_dtype,
             groups(mm_x_scale)}};
  }
};

struct AllToAllvQuantGmm {
  static constexpr auto kOp = "npu::npu_alltoallv_quant_gmm";
  static constexpr auto kSignature =
      "(Tensor gmm_x, Tensor gmm_weight, Tensor gmm_x_scale, "
      "Tensor gmm_weight_scale, str hcom, int ep_world_size, "
      "int[] send_counts, int[] recv_counts, int gmm_y_dtype, *, "
      "Tensor? send_counts_tensor=None, Tensor? recv_counts_tensor=None, "
      "Tensor? mm_x=None, Tensor? mm_weight=None, Tensor? mm_x_scale=None, "
      "Tensor? mm_weight_scale=None, int? gmm_x_quant_mode=None, "
      "int? gmm_weight_quant_mode=None, int? mm_x_quant_mode=None, "
      "int? mm_weight_quant_mode=None, bool permute_out_flag=False, "
      "int[]? group_size=None, int? gmm_x_dtype=None, "
      "int? gmm_weight_dtype=None, int? gmm_x_scale_dtype=None, "
      "int? gmm_weight_scale_dtype=None, int? mm_x_dtype=None, "
      "int? mm_weight_dtype=None, int? mm_x_scale_dtype=None, "
      "int? mm_weight_scale_dtype=None, int? mm_y_dtype=None, "
      "str? comm_mode=None) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = AllToAllvGmm::kSizes;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : QuantizedExpertArguments {
    CARDLESS_ARGUMENT(bool, permute_out_flag);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    const ExpertExchange exchange(call, in);
    return exchange.ThenMultiply(in.Products(call), in.permute_out_flag);
  }
};

struct QuantGmmAllToAllv {
  static constexpr auto kOp = "npu::npu_quant_gmm_alltoallv";
  static constexpr auto kSignature =
      "(Tensor gmm_x, Tensor gmm_weight, Tensor gmm_x_scale, "
      "Tensor gmm_weight_scale, str hcom, int ep_world_size, "
      "int[] send_counts, int[] recv_counts, int gmm_y_dtype, *, "
      "Tensor? send_counts_tensor=None, Tensor? recv_counts_tensor=None, "
      "Tensor? mm_x=None, Tensor? mm_weight=None, Tensor? mm_x_scale=None, "
      "Tensor? mm_weight_scale=None, Tensor? comm_quant_scale=None, "
      "int? gmm_x_quant_mode=None, int? gmm_weight_quant_mode=None, "
      "int? mm_x_quant_mode=None, int? mm_weight_quant_mode=None, "
      "int? comm_quant_mode=None, int[]? group_size=None, "
      "int? gmm_x_dtype=None, int? gmm_weight_dtype=None, "
      "int? gmm_x_scale_dtype=None, int? gmm_weight_scale_dtype=None, "
      "int? mm_x_dtype=None, int? mm_weight_dtype=None, "
      "int? mm_x_scale_dtype=None, int? mm_weight_scale_dtype=None, "
      "int? comm_quant_dtype=None, int? mm_y_dtype=None, str? comm_mode=None) "
      "-> (Tensor, Tensor)";
  static constexpr auto kSizes = GmmAllToAllv::kSizes;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : QuantizedExpertArguments {
    CARDLESS_ARGUMENT(Tensor, comm_quant_scale);
    CARDLESS_ARGUMENT(std::optional<int64_t>, comm_quant_mode);
    // This only applies to a `comm_quant_mode` other than 0.
    CARDLESS_ARGUMENT(Value, comm_quant_dtype);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptValues(call, "comm_quant_mode", in.comm_quant_mode.value_or(0), {0});
    AcceptDefault(call, "comm_quant_scale", !in.comm_quant_scale);
    const ExpertExchange exchange(call, in);
    return exchange.AfterMultiplying(in.Products(call));
  }
};

// The arguments of the two operators that swap which dimension is sharded.
struct ReshardingArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, x1);
  CARDLESS_ARGUMENT(Tensor, x2);
  CARDLESS_ARGUMENT(Text, hcom);
  CARDLESS_ARGUMENT(int64_t, world_size);
  CARDLESS_ARGUMENT(Tensor, bias);
  CARDLESS_ARGUMENT(Shape, all2all_axes);
  CARDLESS_ARGUMENT(std::optional<Text>, comm_mode);

  void Accept(Call call, const Shape& axes) const {
    AcceptCommMode(call, comm_mode);
    AcceptRank(call, "x1", x1, 2);
    AcceptRange(call, "world_size", world_size, 1, INT16_MAX);
    call.Check(all2all_axes.size() == 0 || all2all_axes == axes,
               "`all2all_axes` is ", all2all_axes, ", but only ", axes,
               " is accepted");
  }

  // Sends each rank its entry of the first dimension.
  Tensor Swap(Call call, Tensor parts) const {
    const auto one = [](int) { return int64_t{1}; };
    return AllToAll(call, parts, static_cast<int>(world_size), hcom, one, one);
  }
};

struct AllToAllMatmul {
  static constexpr auto kOp = "npu::npu_all_to_all_matmul";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, str hcom, int world_size, Tensor? bias=None, "
      "int[]? all2all_axes=None, bool all2all_out_flag=True, "
      "str? comm_mode=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "rows = x1.size(0) // world_size\n"
      "[rows, x2.size(1)], [rows, x2.size(0)]";

  struct Arguments : ReshardingArguments {
    CARDLESS_ARGUMENT(bool, all2all_out_flag);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    in.Accept(call, {-2, -1});
    AcceptMultiple(call, "x1", in.x1, 0, in.world_size);
    QuantizedProduct product = {in.x1, in.x2, in.bias};
    product.AcceptFloats(call, "x1", "x2", in.x1.size(1) * in.world_size);
    const Tensor parts = in.Swap(call, in.x1.Split(0, in.world_size));
    product.a =
        call.Reshape(parts.Arrange({1, 0, 2}), {parts.size(1), in.x2.size(0)});
    return {product.Compute(call), in.all2all_out_flag ? product.a : Tensor()};
  }
};

struct MatmulAllToAll {
  static constexpr auto kOp = "npu::npu_matmul_all_to_all";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, str hcom, int world_size, Tensor? bias=None, "
      "int[]? all2all_axes=None, str? comm_mode=None) -> Tensor";
  static constexpr auto kSizes =
      "[x1.size(0) * world_size, x2.size(1) // world_size]";

  using Arguments = ReshardingArguments;

  static Tensor Plan(Call call, const Arguments& in) {
    in.Accept(call, {-1, -2});
    const QuantizedProduct product = {in.x1, in.x2, in.bias};
    product.AcceptFloats(call, "x1", "x2", in.x1.size(1));
    AcceptMultiple(call, "x2", in.x2, 1, in.world_size);
    const Tensor parts = in.Swap(
        call, product.Compute(call).Split(1, in.world_size).Arrange({1, 0, 2}));
    return call.Reshape(parts, {in.world_size * parts.size(1), parts.size(2)});
  }
};

}  // namespace

CARDLESS_EXPORT(AllToAllvGmm, GmmAllToAllv, AllToAllvQuantGmm,
                QuantGmmAllToAllv, AllToAllMatmul, MatmulAllToAll);

}  // namespace cardless
