// Products that are added to a tensor, as when the gradient of a weight is
// summed over micro-batches.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/scaled_product.h"

namespace cardless {
namespace {

struct AccumulationArguments : NamedArguments {
  ScaledOperands operands() const {
    return {{"x1", x1, x1_dtype},
            {"x2", x2, x2_dtype},
            {"x1_scale", x1_scale, x1_scale_dtype},
            {"x2_scale", x2_scale, x2_scale_dtype}};
  }

  CARDLESS_ARGUMENT(Tensor, self);
  CARDLESS_ARGUMENT(Tensor, x1);
  CARDLESS_ARGUMENT(Tensor, x2);
  CARDLESS_ARGUMENT(Tensor, x1_scale);
  CARDLESS_ARGUMENT(Tensor, x2_scale);
  CARDLESS_ARGUMENT(Shape, group_sizes);
  CARDLESS_ARGUMENT(Code, x1_dtype);
  CARDLESS_ARGUMENT(Code, x2_dtype);
  CARDLESS_ARGUMENT(Code, x1_scale_dtype);
  CARDLESS_ARGUMENT(Code, x2_scale_dtype);
};

Tensor Accumulate(Call call, Tensor self, const ScaledProduct& product) {
  const Tensor addend = product.Result(elements::kFloat32);
  AcceptDtypes(call, "self", self, kFloats);
  AcceptShape(call, "self", self, addend.sizes());
  return Map<Shifting>(call, {AsFloat32(call, self), addend}, self);
}

GroupList AcceptGroupListType(Call call, std::optional<int64_t> type) {
  AcceptRange(call, "group_list_type", type.value_or(0), 0, 1);
  return static_cast<GroupList>(type.value_or(0));
}

struct AddQuantMatmulInPlace {
  static constexpr auto kOp = "npu::npu_add_quant_matmul_";
  static constexpr auto kSignature =
      "(Tensor(a!) self, Tensor x1, Tensor x2, Tensor x2_scale, *, Tensor? "
      "x1_scale=None, int[]? group_sizes=None, int? x1_dtype=None, int? "
      "x2_dtype=None, int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> "
      "Tensor(a!)";
  static constexpr auto kSizes = "self";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  using Arguments = AccumulationArguments;

  static Tensor Plan(Call call, const Arguments& in) {
    return Accumulate(
        call, in.self,
        {call, in.operands(), AcceptGroupSizes(call, in.group_sizes)});
  }
};

struct AddQuantGmmInPlace {
  static constexpr auto kOp = "npu::npu_add_quant_gmm_";
  static constexpr auto kSignature =
      "(Tensor(a!) self, Tensor x1, Tensor x2, Tensor x2_scale, Tensor "
      "group_list, *, Tensor? x1_scale=None, int? group_list_type=0, int[]? "
      "group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, int? "
      "x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor(a!)";
  static constexpr auto kSizes = "self";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : AccumulationArguments {
    CARDLESS_ARGUMENT(Tensor, group_list);
    CARDLESS_ARGUMENT(std::optional<int64_t>, group_list_type);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptDefault(call, "group_sizes", in.group_sizes.size() == 0);
    return Accumulate(
        call, in.self,
        {call, in.operands(), in.group_list,
         AcceptGroupListType(call, in.group_list_type), ScaledProduct::kCutsK});
  }
};

struct GroupedMatmulAddInPlace {
  static constexpr auto kOp = "npu::npu_grouped_matmul_add_";
  static constexpr auto kSignature =
      "(Tensor(a!) self, Tensor x, Tensor weight, Tensor group_list, *, bool "
      "transpose_x=True, bool transpose_weight=False, int group_type=2, int? "
      "group_list_type=0) -> Tensor(a!)";
  static constexpr auto kSizes = "self";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, group_list);
    CARDLESS_ARGUMENT(bool, transpose_x);
    CARDLESS_ARGUMENT(bool, transpose_weight);
    CARDLESS_ARGUMENT(int64_t, group_type);
    CARDLESS_ARGUMENT(std::optional<int64_t>, group_list_type);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptValues(call, "group_type", in.group_type, {2});
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptRank(call, "x", in.x, 2);
    AcceptDtypeOf(call, "weight", in.weight, "x", in.x);
    AcceptRank(call, "weight", in.weight, 2);
    AcceptDtypes(call, "self", in.self, 1 << LaneType(in.x.dtype()));
    const Tensor a = in.transpose_x ? SwapLastTwo(in.x) : in.x;
    const Tensor b = in.transpose_weight ? SwapLastTwo(in.weight) : in.weight;
    call.Check(a.size(1) == b.size(0), "`x` and `weight` stand for the shapes ",
               a.sizes(), " and ", b.sizes(), ", but need [M, K] and [K, N]");
    const RowGroups groups(call, "group_list", in.group_list,
                           AcceptGroupListType(call, in.group_list_type),
                           a.size(1));
    // The matrices of `self` may also lie one below the other.
    const int64_t count = in.group_list.size(0);
    const bool is_flat = in.self.rank() == 2;
    AcceptShape(call, "self", in.self,
                is_flat ? Shape{count * a.size(0), b.size(1)}
                        : Shape{count, a.size(0), b.size(1)});
    call.CheckApart(1);
    if (in.self.numel() > 0)
      MultiplyGroupsOfK(call, groups,
                        Updates(is_flat ? in.self.Split(0, count) : in.self), a,
                        b);
    return in.self;
  }
};

template <typename InPlace>
struct OnCopy : InPlace {
  static Tensor Plan(Call call, const typename InPlace::Arguments& in) {
    AcceptDtypes(call, "self", in.self, kFloats);
    typename InPlace::Arguments changed = in;
    changed.self =
        call.Copy(call.Result(0, in.self.dtype(), in.self.sizes()), in.self);
    return InPlace::Plan(call, changed);
  }
};

struct AddQuantMatmul : OnCopy<AddQuantMatmulInPlace> {
  static constexpr auto kOp = "npu::npu_add_quant_matmul";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x1, Tensor x2, Tensor x2_scale, *, Tensor? "
      "x1_scale=None, int[]? group_sizes=None, int? x1_dtype=None, int? "
      "x2_dtype=None, int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> "
      "Tensor";
};

struct AddQuantGmm : OnCopy<AddQuantGmmInPlace> {
  static constexpr auto kOp = "npu::npu_add_quant_gmm";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x1, Tensor x2, Tensor x2_scale, Tensor group_list, "
      "*, Tensor? x1_scale=None, int? group_list_type=0, int[]? "
      "group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, int? "
      "x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor";
};

// As on the card, this form adds to `self` too, and returns a copy of it.
struct GroupedMatmulAdd : GroupedMatmulAddInPlace {
  static constexpr auto kOp = "npu::npu_grouped_matmul_add";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x, Tensor weight, Tensor group_list, *, bool "
      "transpose_x=True, bool transpose_weight=False, int group_type=2, int? "
      "group_list_type=0) -> Tensor";
  static constexpr auto kWrites = "self";

  static Tensor Plan(Call call, const Arguments& in) {
    const Tensor self = GroupedMatmulAddInPlace::Plan(call, in);
    return call.Copy(call.Result(0, self.dtype(), self.sizes()), self);
  }
};

}  // namespace

CARDLESS_EXPORT(AddQuantMatmulInPlace, AddQuantGmmInPlace,
                GroupedMatmulAddInPlace, AddQuantMatmul, AddQuantGmm,
                GroupedMatmulAdd);

}  // namespace cardless
