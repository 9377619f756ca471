// Dropout operators that return their mask, or take one as an argument.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "ops/ascend/random/dropout_mask.h"
#include "ops/lib/random/dropout.h"

namespace cardless {
namespace {

// Moves bit i of `bits` to the lowest bit of byte i.
uint64_t SpreadBits(uint64_t bits) {
  bits = (bits | bits << 28) & 0x0000000f0000000f;
  bits = (bits | bits << 14) & 0x0003000300030003;
  return (bits | bits << 7) & 0x0101010101010101;
}

// Expands `mask` to one byte per element, in the shape of `like`.
template <int kPerByte>
Tensor Kept(Call call, Tensor mask, Layout like) {
  AcceptDtypes(call, "mask", mask, 1 << kCardlessU8);
  const int64_t needed = (like.numel() + kPerByte - 1) / kPerByte;
  call.Check(mask.numel() >= needed, "`mask` has ", mask.numel(),
             " bytes, but the shape ", like.sizes(), " needs ", needed);
  Tensor bytes = call.Flatten(mask).Narrow(0, 0, needed);
  if constexpr (kPerByte == 8) {
    const Tensor packed = bytes;
    bytes = call.Temporary(kCardlessBool, {needed * 8});
    Launch(
        call,
        [](Run run, View<uint64_t> words, View<const uint8_t> packed) {
          run.ForRanges(packed.numel(), 8, [&](int64_t begin, int64_t end) {
            std::transform(packed.data() + begin, packed.data() + end,
                           words.data() + begin,
                           [](uint8_t bits) { return SpreadBits(bits); });
          });
        },
        Writes(bytes), Reads(packed));
  }
  return bytes.Strided(like.sizes(), like.sizes().ContiguousStrides());
}

template <int kPerByte>
Tensor Drop(Call call, Tensor self, Tensor mask, double p, int result = 0) {
  AcceptProbability(call, p);
  call.Check(IsFloat(self.dtype()),
             "dropout only supports floating-point dtypes, but got ",
             self.dtype());
  return Map<MaskAndScale>(
      call, {self, Kept<kPerByte>(call, mask, self), p == 1 ? 0 : 1 / (1 - p)},
      call.Result(result, self.dtype(), self.sizes()));
}

struct BitDropout {
  static constexpr auto kOp = "npu::_npu_dropout";
  static constexpr auto kSignature =
      "(Tensor self, float p) -> (Tensor, Tensor)";
  static constexpr auto kBackward =
      "self: npu_dropout_backward(grad, result1, p)";
  static constexpr auto kSizes = "self, [(self.numel() + 127) // 128 * 16]";
  static constexpr bool kRandom = true;
  static std::array<Tensor, 2> Plan(Call call, Tensor self, double p) {
    const Tensor mask =
        DrawBitMask(call, 1, self.numel(), p, RandomState::Reserve(call));
    return {Drop<8>(call, self, mask, p), mask};
  }
};

struct DoMask {
  static constexpr auto kOp = "npu::npu_dropout_do_mask";
  static constexpr auto kSignature =
      "(Tensor self, Tensor mask, float p) -> (Tensor, Tensor)";
  static constexpr auto kBackward = "self: npu_dropout_backward(grad, mask, p)";
  static constexpr auto kSizes = "self, mask";
  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor mask,
                                    double p) {
    return {Drop<8>(call, self, mask, p), mask};
  }
};

struct ByteDropout {
  static constexpr auto kOp = "npu::_dropout_with_byte_mask";
  static constexpr auto kSignature = BitDropout::kSignature;
  static constexpr auto kBackward =
      "self: _dropout_with_byte_mask_backward(grad, result1, p)";
  static constexpr auto kSizes = "self";
  static constexpr bool kRandom = true;
  static std::array<Tensor, 2> Plan(Call call, Tensor self, double p) {
    const Tensor mask =
        DrawMask<1>(call, call.Result(1, kCardlessU8, self.sizes()),
                    self.numel(), p, RandomState::Reserve(call));
    return {Drop<1>(call, self, mask, p), mask};
  }
};

template <int kPerByte>
struct DropoutBackward {
  static constexpr auto kOp = kPerByte == 8
                                  ? "npu::npu_dropout_backward"
                                  : "npu::_dropout_with_byte_mask_backward";
  static constexpr auto kSignature =
      "(Tensor grad_output, Tensor mask, float p) -> Tensor";
  static constexpr auto kSizes = "grad_output";
  static Tensor Plan(Call call, Tensor grad, Tensor mask, double p) {
    return Drop<kPerByte>(call, grad, mask, p);
  }
};

// Computes dropout(softmax(alpha * self + x1)).
struct AddSoftmaxDropout {
  static constexpr auto kOp = "npu::npu_dropout_with_add_softmax";
  static constexpr auto kSignature =
      "(Tensor self, Tensor x1, Scalar alpha, float prob, int dim) -> "
      "(Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "self, x1: npu_dropout_with_add_softmax_backward(grad2, result0, "
      "result1, alpha, prob, dim)";
  static constexpr auto kSizes =
      "[(self.numel() + 127) // 128 * 128], self, self";
  // The card draws the same mask at every call.
  static constexpr RandomState kState = {.seed = 2};

  static std::array<Tensor, 3> Plan(Call call, Tensor self, Tensor x1,
                                    Value alpha, double p, int64_t dim) {
    AcceptDtypes(call, "self", self, kFloats);
    AcceptShape(call, "x1", x1, self.sizes());
    const Tensor mask = DrawMask<1>(
        call, call.Result(0, kCardlessU8, {PaddedCount(self.numel())}),
        self.numel(), p, kState);
    const Tensor softmax =
        Invoke(call, "aten::_softmax",
               Invoke(call, "aten::add.Tensor", call.Cast(x1, self.dtype()),
                      self, alpha),
               dim, false);
    return {mask, softmax, Drop<1>(call, softmax, mask, p, 2)};
  }
};

// As on the card, the result for `x1` is `grad` itself, although that is not
// its true gradient.
struct AddSoftmaxDropoutBackward {
  static constexpr auto kOp = "npu::npu_dropout_with_add_softmax_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor mask, Tensor softmax_out, Scalar alpha, "
      "float prob, int dim) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "grad";
  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor mask,
                                    Tensor softmax, Value alpha, double p,
                                    int64_t dim) {
    AcceptLike(call, "softmax_out", softmax, "grad", grad);
    const Tensor grad_sum =
        Invoke(call, "aten::_softmax_backward_data",
               Drop<1>(call, grad, mask, p, -1), softmax, dim, grad.dtype());
    return {Invoke(call, "aten::mul_.Scalar", grad_sum, alpha), grad};
  }
};

}  // namespace

CARDLESS_EXPORT(BitDropout, DoMask, ByteDropout, DropoutBackward<8>,
                DropoutBackward<1>, AddSoftmaxDropout,
                AddSoftmaxDropoutBackward);

}  // namespace cardless
