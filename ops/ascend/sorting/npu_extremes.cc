// The vendor's variants of max, min and sort.

#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// Unlike PyTorch's, these return int32 indices.
template <bool kGreatest>
struct VendorExtreme {
  static constexpr auto kOp =
      kGreatest ? "npu::npu_max.dim" : "npu::npu_min.dim";
  static constexpr auto kSignature =
      "(Tensor self, int dim, bool keepdim=False) -> "
      "(Tensor values, Tensor indices)";
  static constexpr auto kBackward =
      "self: _npu_extreme_backward(grad, self, dim, result1, keepdim)";
  static constexpr auto kSizes = "reduced(self, [dim], keepdim)";
  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t dim,
                                    bool keepdim) {
    const auto [values, indices] =
        Invoke<2>(call, kGreatest ? "aten::max.dim" : "aten::min.dim", self,
                  dim, keepdim);
    return {values, call.Cast(indices, kCardlessI32)};
  }
};

struct VendorExtremeBackward {
  static constexpr auto kOp = "npu::_npu_extreme_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, int dim, Tensor indices, bool keepdim) -> "
      "Tensor";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor grad, Tensor self, int64_t dim,
                     Tensor indices, bool keepdim) {
    return Invoke(call, "aten::value_selecting_reduction_backward", grad, dim,
                  call.Cast(indices, kCardlessI64), self.sizes(), keepdim);
  }
};

struct SortValues {
  static constexpr auto kOp = "npu::npu_sort_v2";
  static constexpr auto kSignature =
      "(Tensor self, int dim=-1, bool descending=False) -> Tensor";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor self, int64_t dim, bool descending) {
    return Invoke<2>(call, "aten::sort", self, dim, descending)[0];
  }
};

struct SortValuesOut : SortValues {
  static constexpr auto kOp = "npu::npu_sort_v2.out";
  static constexpr auto kSignature =
      "(Tensor self, int dim=-1, bool descending=False, *, Tensor(a!) out) -> "
      "Tensor(a!)";
};

}  // namespace

CARDLESS_EXPORT(VendorExtreme<true>, VendorExtreme<false>,
                VendorExtremeBackward, SortValues, SortValuesOut);

}  // namespace cardless
