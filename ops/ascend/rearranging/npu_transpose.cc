// The vendor's permutations. Unlike PyTorch's, they return copies.

#include <cstdint>

#include "core/plugin/export.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Checks that `perm` is a permutation of `rank` dimensions, and returns its
// inverse.
Shape Inverse(Call call, const Shape& perm, int rank) {
  call.Check(perm.size() == rank, "`perm` is ", perm, ", but needs ", rank,
             " dimensions");
  Shape inverse = Shape::Filled(rank, -1);
  for (int place = 0; place < rank; ++place) {
    int64_t& entry = inverse[call.WrapDim(perm[place], rank)];
    call.Check(entry < 0, "`perm` is ", perm, ", which repeats a dimension");
    entry = place;
  }
  return inverse;
}

Tensor Permute(Call call, Tensor self, const Shape& perm) {
  Inverse(call, perm, self.rank());
  return self.Arrange(perm);
}

Tensor ReshapeTo(Call call, Tensor self, const Shape& shape) {
  AcceptSizes(call, "shape", shape);
  return call.Reshape(self, shape);
}

struct Transpose {
  static constexpr auto kOp = "npu::npu_transpose";
  static constexpr auto kSignature =
      "(Tensor self, int[] perm, bool require_contiguous=True) -> Tensor";
  static constexpr auto kSizes = "[self.size(dim) for dim in perm]";
  static Tensor Plan(Call call, Tensor self, const Shape& perm,
                     bool require_contiguous) {
    NotImplementedIf(call, !require_contiguous && !self.is_contiguous(),
                     "`require_contiguous=False` for a strided `self`");
    call.CheckApart();
    return Permute(call, self, perm);
  }
};

struct TransposeOut : Transpose {
  static constexpr auto kOp = "npu::npu_transpose.out";
  static constexpr auto kSignature =
      "(Tensor self, int[] perm, bool require_contiguous=True, *, "
      "Tensor(a!) out) -> Tensor(a!)";
};

struct ConfusionTranspose {
  static constexpr auto kOp = "npu::npu_confusion_transpose";
  static constexpr auto kSignature =
      "(Tensor self, int[] perm, int[] shape, bool transpose_first) -> Tensor";
  static constexpr auto kBackward =
      "self: _npu_confusion_transpose_backward(grad, self, perm, "
      "transpose_first)";
  static constexpr auto kSizes =
      "shape if transpose_first else [shape[dim] for dim in perm]";
  static Tensor Plan(Call call, Tensor self, const Shape& perm,
                     const Shape& shape, bool transpose_first) {
    return transpose_first ? ReshapeTo(call, Permute(call, self, perm), shape)
                           : Permute(call, ReshapeTo(call, self, shape), perm);
  }
};

// `shape` is the shape of the result. `transpose_first` describes this
// operator, so it is the opposite of the forward argument.
struct ConfusionTransposeBackward {
  static constexpr auto kOp = "npu::npu_confusion_transpose_backward";
  static constexpr auto kSignature =
      "(Tensor grad, int[] perm, SymInt[] shape, bool transpose_first) -> "
      "Tensor";
  static constexpr auto kSizes = "shape";
  static Tensor Plan(Call call, Tensor grad, const Shape& perm,
                     const Shape& shape, bool transpose_first) {
    const Shape inverse =
        Inverse(call, perm, transpose_first ? grad.rank() : shape.size());
    Shape between = shape;
    for (int dim = 0; !transpose_first && dim < shape.size(); ++dim)
      between[static_cast<int>(inverse[dim])] = shape[dim];
    return ConfusionTranspose::Plan(call, grad, inverse, between,
                                    transpose_first);
  }
};

struct ConfusionTransposeGradient {
  static constexpr auto kOp = "npu::_npu_confusion_transpose_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, int[] perm, bool transpose_first) -> Tensor";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor grad, Tensor self, const Shape& perm,
                     bool transpose_first) {
    return ConfusionTransposeBackward::Plan(call, grad, perm, self.sizes(),
                                            !transpose_first);
  }
};

}  // namespace

CARDLESS_EXPORT(Transpose, TransposeOut, ConfusionTranspose,
                ConfusionTransposeBackward, ConfusionTransposeGradient);

}  // namespace cardless
