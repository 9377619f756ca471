#include <cstdint>
#include <optional>

#include "core/plugin/contraction.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// `order` is empty, `plain` or `other`.
Tensor Permuted(Call call, const char* name, Tensor tensor, const Shape& order,
                const Shape& other) {
  const Shape plain = {0, 1, 2};
  if (order.size() == 0 || order == plain) return tensor;
  call.Check(order == other, "`", name, "` is ", order, ", but only ", plain,
             " and ", other, " are accepted");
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

  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias,
                     Tensor scale, const Shape& perm_x1, const Shape& perm_x2,
                     const Shape& perm_y, std::optional<int64_t> split_factor) {
    AcceptDtypes(call, "input", input, kFloats);
    AcceptRank(call, "input", input, 3);
    AcceptDtypeOf(call, "weight", weight, "input", input);
    AcceptRank(call, "weight", weight, 3);
    AcceptDefault(call, "bias", !bias);
    NotImplementedIf(call, static_cast<bool>(scale), "`scale`");
    const Tensor a = Permuted(call, "perm_x1", input, perm_x1, {1, 0, 2});
    const Tensor b = Permuted(call, "perm_x2", weight, perm_x2, {0, 2, 1});
    call.Check(perm_y.size() == 0 || perm_y == Shape{1, 0, 2}, "`perm_y` is ",
               perm_y, ", but only [1, 0, 2] is accepted");
    const int64_t batch = a.size(0);
    const int64_t rows = a.size(1);
    const int64_t columns = b.size(2);
    call.Check(b.size(0) == batch && b.size(1) == a.size(2),
               "`input` and `weight` are permuted to ", a.sizes(), " and ",
               b.sizes(), ", but need [B, M, K] and [B, K, N]");
    AcceptNonEmpty(call, "weight", weight);
    for (const int dim : {1, 2})
      AcceptMultiple(call, "weight", weight, dim, 16);
    const int64_t parts = split_factor.value_or(1);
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
