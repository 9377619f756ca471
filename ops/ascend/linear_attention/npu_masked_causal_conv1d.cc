// A depthwise causal convolution of [sequence, batch, channels] whose output is
// zero at masked tokens, and its gradients.

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/ascend/linear_attention/sequences.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
namespace {

// The mask as a kernel sees it. A token counts through sequence and batch.
struct KeptTokens {
  bool operator[](int64_t token) const {
    return !mask || mask.row(token % mask.size(0))[token / mask.size(0)] != 0;
  }

  View<const uint8_t> mask;
};

template <typename T>
void AddProducts(float* sums, const T* a, const T* b, int64_t length) {
  ForEachVector<kLanesFor<T>>(length, [=](int64_t i, auto... count) {
    const auto product =
        LoadLanes(a + i, count...) * LoadLanes(b + i, count...);
    StoreLanes(sums + i, LoadLanes(sums + i, count...) + product, count...);
  });
}

void AcceptMaskedConv(Call call, Tensor input, Tensor weight, Tensor mask) {
  AcceptDtypes(call, "input", input, kSequenceDtypes);
  AcceptRank(call, "input", input, 3);
  AcceptDtypeOf(call, "weight", weight, "input", input);
  AcceptRank(call, "weight", weight, 2);
  AcceptNonEmpty(call, "weight", weight);
  AcceptShape(call, "weight", weight, {weight.size(0), input.size(2)});
  AcceptDtypes(call, "mask", mask, kBools);
  AcceptShape(call, "mask", mask, {input.size(1), input.size(0)});
}

// The transposed convolution looks ahead, and has the mask on its input.
Tensor MaskedConv(Call call, Tensor x, Tensor weight, Tensor mask,
                  bool is_transposed) {
  const Tensor y = call.Result(0, x.dtype(), x.sizes());
  call.Dispatch<kSequenceDtypes>(x.dtype(), [&]<typename T>() {
    const auto kernel = [is_transposed](Run run, View<T> y, View<const T> x,
                                        View<const T> weight,
                                        View<const uint8_t> mask) {
      const KeptTokens kept = {mask};
      const int64_t tokens = y.rows();
      const int64_t channels = y.size(2);
      const int64_t taps = weight.size(0);
      const int64_t step = is_transposed ? y.size(1) : -y.size(1);
      run.ForRanges(tokens, channels, [&](int64_t begin, int64_t end) {
        auto* const sums = run.Scratch<float>(channels);
        for (int64_t token = begin; token < end; ++token) {
          std::fill_n(sums, channels, 0);
          for (int64_t tap = 0; tap < taps; ++tap) {
            const int64_t from = token + (taps - 1 - tap) * step;
            if (from < 0 || from >= tokens || !kept[std::max(from, token)])
              continue;
            AddProducts(sums, x.data() + from * channels,
                        weight.data() + tap * channels, channels);
          }
          ConvertElements(y.data() + token * channels, sums, channels);
        }
      });
    };
    Launch(call, kernel, Writes(y), Reads(call.Flatten(x)),
           Reads(call.Reshape(weight, weight.sizes())), Reads(mask));
  });
  return y;
}

struct MaskedCausalConv1d {
  static constexpr auto kOp = "npu::npu_masked_causal_conv1d";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, *, Tensor? mask=None) -> Tensor";
  static constexpr auto kBackward =
      "input, weight: npu_masked_causal_conv1d_backward(grad, input, weight, "
      "mask)";
  static constexpr auto kSizes = "input";

  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor mask) {
    AcceptMaskedConv(call, input, weight, mask);
    return MaskedConv(call, input, weight, mask, /*is_transposed=*/false);
  }
};

struct MaskedCausalConv1dBackward {
  static constexpr auto kOp = "npu::npu_masked_causal_conv1d_backward";
  static constexpr auto kSignature =
      "(Tensor grad_output, Tensor input, Tensor weight, *, Tensor? mask=None) "
      "-> (Tensor, Tensor)";
  static constexpr auto kSizes = "input, weight";

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor input,
                                    Tensor weight, Tensor mask) {
    AcceptMaskedConv(call, input, weight, mask);
    AcceptLike(call, "grad_output", grad, "input", input);
    grad = call.Reshape(grad, grad.sizes());
    const Tensor sums = call.Temporary(kCardlessF32, weight.sizes());
    call.Dispatch<kSequenceDtypes>(input.dtype(), [&]<typename T>() {
      const auto kernel = [](Run run, View<float> sums, View<const T> grad,
                             View<const T> x, View<const uint8_t> mask) {
        const KeptTokens kept = {mask};
        const int64_t tokens = grad.rows();
        const int64_t channels = sums.size(1);
        run.ForEach(sums.size(0), grad.numel(), [&](int64_t tap) {
          float* const to = sums.data() + tap * channels;
          std::fill_n(to, channels, 0);
          const int64_t lag = (sums.size(0) - 1 - tap) * grad.size(1);
          for (int64_t token = lag; token < tokens; ++token) {
            if (kept[token])
              AddProducts(to, grad.data() + token * channels,
                          x.data() + (token - lag) * channels, channels);
          }
        });
      };
      Launch(call, kernel, Writes(sums), Reads(grad),
             Reads(call.Flatten(input)), Reads(mask));
    });
    return {MaskedConv(call, grad, weight, mask, /*is_transposed=*/true),
            call.Cast(sums, weight.dtype())};
  }
};

}  // namespace

CARDLESS_EXPORT(MaskedCausalConv1d, MaskedCausalConv1dBackward);

}  // namespace cardless
