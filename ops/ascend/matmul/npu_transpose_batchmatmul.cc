// Batched matmuls whose inputs and result are permuted.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/plugin/contraction.h"
#include "ops/ascend/quantization/scaled_product.h"

namespace cardless {
namespace {

// Returns a permuted view of a 3-D tensor. An empty `order` leaves it as it is.
Tensor Permuted(Call call, const char* name, Tensor tensor,
                const Shape& order) {
  if (order.size() == 0) return tensor;
  call.Check(std::ranges::is_permutation(order, Shape{0, 1, 2}), "`", name,
             "` is ", order, ", which is not a permutation of 0, 1 and 2");
  return tensor.Arrange(order);
}

struct PermutationArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, bias);
  CARDLESS_ARGUMENT(Shape, perm_x1);
  CARDLESS_ARGUMENT(Shape, perm_x2);
  CARDLESS_ARGUMENT(Shape, perm_y);
  CARDLESS_ARGUMENT(std::optional<int64_t>, batch_split_factor);
};

// Takes the product as [M, B, N], and applies `batch_split_factor`.
Tensor SplitBatch(Call call, const PermutationArguments& in, Tensor product) {
  NotImplementedIf(call, static_cast<bool>(in.bias), "`bias`");
  NotImplementedIf(call, in.perm_y.size() > 0 && in.perm_y != Shape{1, 0, 2},
                   "a `perm_y` other than [1, 0, 2]");
  const int64_t batch = product.size(1);
  const int64_t columns = product.size(2);
  const int64_t parts = in.batch_split_factor.value_or(1);
  call.Check(parts > 0 && (batch % parts == 0 || columns % parts == 0),
             "`batch_split_factor` is ", parts, ", but has to divide ", batch,
             " or ", columns);
  if (parts == 1) return product;
  const Tensor split =
      call.Reshape(product, {product.size(0), parts, batch * columns / parts})
          .Arrange({1, 0, 2});
  return call.Copy(call.Temporary(split.dtype(), split.sizes()), split);
}

struct TransposeBatchMatmul {
  static constexpr auto kOp = "npu::npu_transpose_batchmatmul";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, *, Tensor? bias=None, Tensor? scale=None, "
      "int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, int? "
      "batch_split_factor=1) -> Tensor";
  static constexpr auto kSizes = R"(
batch, rows, _ = input.permute(perm_x1 or [0, 1, 2]).shape
columns, parts = weight.size((perm_x2 or [0, 1, 2])[2]), batch_split_factor or 1
plain = [rows, batch, columns] if scale is None else [rows, 1, batch * columns]
plain if parts == 1 else [parts, rows, batch * columns // parts]
)";

  struct Arguments : PermutationArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, scale);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "input", in.input, kFloats);
    AcceptRank(call, "input", in.input, 3);
    AcceptDtypes(call, "weight", in.weight, kFloats);
    AcceptRank(call, "weight", in.weight, 3);
    const Tensor a = Permuted(call, "perm_x1", in.input, in.perm_x1);
    const Tensor b = Permuted(call, "perm_x2", in.weight, in.perm_x2);
    call.Check(b.size(0) == a.size(0) && b.size(1) == a.size(2),
               "`input` and `weight` are permuted to ", a.sizes(), " and ",
               b.sizes(), ", but need [B, M, K] and [B, K, N]");
    const Tensor product =
        call.Temporary(in.scale ? LaneType(a.dtype()) : a.dtype(),
                       {a.size(1), a.size(0), b.size(2)});
    Contract(call, {.batch = 1}, product.Arrange({1, 0, 2}), a, b);
    if (!in.scale) return SplitBatch(call, in, product);

    const int64_t width = product.size(1) * product.size(2);
    AcceptDtypes(call, "scale", in.scale, kInt64s);
    AcceptShape(call, "scale", in.scale, {width});
    const Scales scales = UnpackScales(call, in.scale);
    return SplitBatch(
        call, in,
        Quantized(call, -1, elements::kInt8,
                  call.Reshape(product, {product.size(0), 1, width}),
                  {.times = scales.scale, .plus = scales.offset}));
  }
};

struct TransposeQuantBatchMatmul {
  static constexpr auto kOp = "npu::npu_transpose_quant_batchmatmul";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, int dtype, *, Tensor? bias=None, Tensor? "
      "x1_scale=None, Tensor? x2_scale=None, int[]? group_sizes=None, int[]? "
      "perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, int? "
      "batch_split_factor=1, int? x1_dtype=None, int? x2_dtype=None) -> Tensor";
  static constexpr auto kSizes = R"(
batch, rows = (x1.size(dim) for dim in (perm_x1 or [1, 0, 2])[:2])
columns, parts = x2.size((perm_x2 or [0, 1, 2])[2]), batch_split_factor or 1
[rows, batch, columns] if parts == 1 else [parts, rows, batch * columns // parts]
)";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : PermutationArguments {
    CARDLESS_ARGUMENT(Tensor, x1);
    CARDLESS_ARGUMENT(Tensor, x2);
    CARDLESS_ARGUMENT(int64_t, dtype);
    CARDLESS_ARGUMENT(Tensor, x1_scale);
    CARDLESS_ARGUMENT(Tensor, x2_scale);
    CARDLESS_ARGUMENT(Shape, group_sizes);
    CARDLESS_ARGUMENT(Code, x1_dtype);
    CARDLESS_ARGUMENT(Code, x2_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "x1", in.x1, kByteDtypes);
    AcceptRank(call, "x1", in.x1, 3);
    AcceptDtypes(call, "x2", in.x2, kByteDtypes);
    AcceptRank(call, "x2", in.x2, 3);
    for (const Code code : {in.x1_dtype, in.x2_dtype}) {
      AcceptElementType(
          call, "x1_dtype or x2_dtype", code,
          {elements::kE4M3, elements::kE5M2, elements::kHiFloat8});
    }
    const ElementType element =
        AcceptElementType(call, "dtype", in.dtype,
                          {elements::kFloat16, elements::kBFloat16,
                           elements::kFloat32, elements::kHiFloat8});
    const Shape order = in.perm_x1.size() > 0 ? in.perm_x1 : Shape{1, 0, 2};
    const Tensor a = Permuted(call, "perm_x1", in.x1, order);
    const Tensor b = Permuted(call, "perm_x2", in.x2, in.perm_x2);
    call.Check(a.size(0) == b.size(0), "`x1` has a batch of ", a.size(0),
               ", but `x2` one of ", b.size(0));
    // MX scales are permuted with their matrices.
    const auto follow = [](Tensor scale, const Shape& perm) {
      return scale && scale.rank() == 4 && perm.size() > 0
                 ? scale.Arrange(perm + Shape{3})
                 : scale;
    };
    const ScaledProduct product(call,
                                {{"x1", a, in.x1_dtype},
                                 {"x2", b, in.x2_dtype},
                                 {"x1_scale", follow(in.x1_scale, order)},
                                 {"x2_scale", follow(in.x2_scale, in.perm_x2)}},
                                AcceptGroupSizes(call, in.group_sizes));
    const Tensor y = product.Result(element).Arrange({1, 0, 2});
    return SplitBatch(call, in,
                      call.Copy(call.Temporary(y.dtype(), y.sizes()), y));
  }
};

}  // namespace

CARDLESS_EXPORT(TransposeBatchMatmul, TransposeQuantBatchMatmul);

}  // namespace cardless
