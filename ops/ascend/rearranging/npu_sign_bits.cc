// Packs signs into bits and unpacks them, starting at the lowest bit of each
// byte. A set bit means that the element is not negative.

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

Shape InRows(Call call, int64_t count, int64_t rows) {
  call.Check(rows > 0 && count % rows == 0, "`size` is ", rows,
             ", but has to divide the result's ", count, " elements");
  return {rows, count / rows};
}

struct SignBitsPack {
  static constexpr auto kOp = "npu::npu_sign_bits_pack";
  static constexpr auto kSignature = "(Tensor self, int size) -> Tensor";
  static constexpr auto kSizes = "[size, (self.numel() + 7) // 8 // size]";
  static Tensor Plan(Call call, Tensor self, int64_t size) {
    AcceptDtypes(call, "self", self, kFloats);
    const Tensor result =
        call.Result(0, kCardlessU8, InRows(call, (self.numel() + 7) / 8, size));
    call.Dispatch<kWideFloats>(LaneType(self.dtype()), [&]<typename T>() {
      Launch(
          call,
          [](Run run, View<uint8_t> bytes, View<const T> self) {
            const Row<const T> x = self.row(0);
            run.ForEach(bytes.numel(), 8, [&](int64_t i) {
              int byte = 0;
              for (int bit = 0; bit < 8 && i * 8 + bit < self.size(0); ++bit)
                byte |= (x[i * 8 + bit] >= 0) << bit;
              bytes.data()[i] = static_cast<uint8_t>(byte);
            });
          },
          Writes(result), Reads(call.Flatten(call.Cast(self, kDtypeOf<T>))));
    });
    return result;
  }
};

struct SignBitsUnpack {
  static constexpr auto kOp = "npu::npu_sign_bits_unpack";
  static constexpr auto kSignature =
      "(Tensor input, int size, ScalarType dtype) -> Tensor";
  static constexpr auto kSizes = "[size, input.numel() * 8 // size]";
  static Tensor Plan(Call call, Tensor input, int64_t size, Dtype dtype) {
    AcceptDtypes(call, "input", input, 1 << kCardlessU8);
    const Tensor result =
        call.Result(0, dtype, InRows(call, input.numel() * 8, size));
    AcceptDtypes(call, "dtype", result, kNumbers & ~(1 << kCardlessU8));
    const Tensor signs = call.Temporary(kCardlessI8, result.sizes());
    Launch(
        call,
        [](Run run, View<int8_t> signs, View<const uint8_t> input) {
          const Row<const uint8_t> bytes = input.row(0);
          run.ForEach(signs.numel(), 1, [&](int64_t i) {
            signs.data()[i] = (bytes[i / 8] >> i % 8 & 1) != 0 ? 1 : -1;
          });
        },
        Writes(signs), Reads(call.Flatten(input)));
    return call.Copy(result, signs);
  }
};

}  // namespace

CARDLESS_EXPORT(SignBitsPack, SignBitsUnpack);

}  // namespace cardless
