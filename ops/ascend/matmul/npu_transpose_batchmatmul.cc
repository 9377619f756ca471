// A batched matmul whose inputs and result are permuted.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/plugin/contraction.h"
#include "ops/lib/common/refusals.h"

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

struct TransposeBatchMatmul {
  static constexpr auto kOp = "npu::npu_transpose_batchmatmul";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, *, Tensor? bias=None, Tensor? scale=None, "
      "int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, int? "
      "batch_split_factor=1) -> Tensor";
  static constexpr auto kSizes =
      "batch, rows, _ = input.permute(perm_x1 or [0, 1, 2]).shape\n"
      "columns, parts = weight.size((perm_x2 or [0, 1, 2])[2]), "
      "batch_split_factor or 1\n"
      "[rows, batch, columns] if parts == 1 else [parts, rows, batch * columns "
      "// parts]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, scale);
    CARDLESS_ARGUMENT(Shape, perm_x1);
    CARDLESS_ARGUMENT(Shape, perm_x2);
    CARDLESS_ARGUMENT(Shape, perm_y);
    CARDLESS_ARGUMENT(std::optional<int64_t>, batch_split_factor);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "input", in.input, kFloats);
    AcceptRank(call, "input", in.input, 3);
    AcceptDtypes(call, "weight", in.weight, kFloats);
    AcceptRank(call, "weight", in.weight, 3);
    NotImplementedIf(call, static_cast<bool>(in.bias), "`bias`");
    NotImplementedIf(call, static_cast<bool>(in.scale), "`scale`");
    const Tensor a = Permuted(call, "perm_x1", in.input, in.perm_x1);
    const Tensor b = Permuted(call, "perm_x2", in.weight, in.perm_x2);
    NotImplementedIf(call, in.perm_y.size() > 0 && in.perm_y != Shape{1, 0, 2},
                     "a `perm_y` other than [1, 0, 2]");
    const int64_t batch = a.size(0);
    const int64_t rows = a.size(1);
    const int64_t columns = b.size(2);
    call.Check(b.size(0) == batch && b.size(1) == a.size(2),
               "`input` and `weight` are permuted to ", a.sizes(), " and ",
               b.sizes(), ", but need [B, M, K] and [B, K, N]");
    const int64_t parts = in.batch_split_factor.value_or(1);
    call.Check(parts > 0 && (batch % parts == 0 || columns % parts == 0),
               "`batch_split_factor` is ", parts, ", but has to divide ", batch,
               " or ", columns);

    const Tensor product = call.Temporary(a.dtype(), {rows, batch, columns});
    Contract(call, {.batch = 1}, product.Arrange({1, 0, 2}), a, b);
    if (parts == 1) return product;
    const Tensor split =
        call.Reshape(product, {rows, parts, batch * columns / parts})
            .Arrange({1, 0, 2});
    return call.Copy(call.Result(0, a.dtype(), split.sizes()), split);
  }
};

}  // namespace

CARDLESS_EXPORT(TransposeBatchMatmul);

}  // namespace cardless
