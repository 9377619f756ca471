// An embedding lookup, input[index], and its gradient.

#include "core/plugin/invoke.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

Shape GatheredSizes(Call call, const Shape& table, Tensor index) {
  AcceptRange(call, "input.dim()", table.size(), 1);
  AcceptDtypes(call, "index", index, kAnyIndex);
  return index.sizes() + table.From(1);
}

struct GatherSparseIndex {
  static constexpr auto kOp = "npu::npu_gather_sparse_index";
  static constexpr auto kSignature = "(Tensor input, Tensor index) -> Tensor";
  static constexpr auto kBackward =
      "input: _npu_gather_sparse_index_backward(grad, input, index)";
  static constexpr auto kSizes = "[*index.shape, *input.shape[1:]]";

  static Tensor Plan(Call call, Tensor input, Tensor index) {
    const Shape sizes = GatheredSizes(call, input.sizes(), index);
    return call.Reshape(
        Invoke(call, "aten::index_select", input, 0, call.Flatten(index)),
        sizes);
  }
};

struct GatherSparseIndexBackward {
  static constexpr auto kOp = "npu::npu_gather_sparse_index_backward";
  static constexpr auto kSignature =
      "(Tensor grad, SymInt[] self_sizes, Tensor index) -> Tensor";
  static constexpr auto kSizes = "self_sizes";

  static Tensor Plan(Call call, Tensor grad, const Shape& sizes, Tensor index) {
    AcceptShape(call, "grad", grad, GatheredSizes(call, sizes, index));
    return Invoke(call, "aten::index_add_",
                  Invoke(call, "aten::new_zeros", grad, sizes), 0,
                  call.Flatten(index),
                  call.Reshape(grad, Shape{index.numel()} + sizes.From(1)));
  }
};

// This is the backward with `input` in place of its sizes, because a kBackward
// rule can pass a tensor but not its shape.
struct GatherSparseIndexRule {
  static constexpr auto kOp = "npu::_npu_gather_sparse_index_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor input, Tensor index) -> Tensor";
  static constexpr auto kSizes = "input";

  static Tensor Plan(Call call, Tensor grad, Tensor input, Tensor index) {
    return GatherSparseIndexBackward::Plan(call, grad, input.sizes(), index);
  }
};

}  // namespace

CARDLESS_EXPORT(GatherSparseIndex, GatherSparseIndexBackward,
                GatherSparseIndexRule);

}  // namespace cardless
