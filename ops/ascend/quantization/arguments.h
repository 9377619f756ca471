// Argument checks that the quantization operators share.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_ARGUMENTS_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_ARGUMENTS_H_

#include <cstdint>

#include "ops/lib/common/refusals.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr DtypeSet kInt8s = 1 << kCardlessI8;
inline constexpr DtypeSet kInt32s = 1 << kCardlessI32;
inline constexpr DtypeSet kInt64s = 1 << kCardlessI64;
// These are the dtypes of quantized values. An int32 holds eight int4 values.
inline constexpr DtypeSet kQuantizedDtypes = kInt8s | kInt32s;

// Checks that, after its `leading` dimensions, `tensor` has either one value
// per channel or one value for all channels. Returns a view with exactly one
// dimension after the leading ones.
inline Tensor AcceptPerChannel(Call call, const char* name, Tensor tensor,
                               int64_t channels, const Shape& leading = {}) {
  if (!tensor) return tensor;
  const int first = leading.size();
  if (tensor.sizes() == leading) return tensor.Unsqueeze(first);
  const Shape rest = tensor.sizes().From(first);
  call.Check(tensor.rank() > first && tensor.sizes().First(first) == leading &&
                 (rest.Product() == 1 ||
                  (rest.Product() == channels && rest[-1] == channels)),
             "`", name, "` has the shape ", tensor.sizes(), ", but needs ",
             leading + Shape{channels}, " or ", leading + Shape{1});
  return tensor.Strided(
      leading + Shape{rest[-1]},
      tensor.strides().First(first) + Shape{tensor.stride(-1)});
}

// Checks that `tensor` has one value per row, and returns it as a column.
inline Tensor AcceptPerRow(Call call, const char* name, Tensor tensor,
                           const Shape& rows) {
  if (!tensor || tensor.sizes() == rows + Shape{1}) return tensor;
  AcceptShape(call, name, tensor, rows);
  return tensor.Unsqueeze(rows.size());
}

// Returns all sizes of `tensor` except the last.
inline Shape RowSizesOf(Layout tensor) {
  return tensor.sizes().First(tensor.rank() - 1);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_ARGUMENTS_H_
