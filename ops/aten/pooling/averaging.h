// The plans of average pooling. They sum each window and then divide, because
// weights of 1 / n would not preserve a constant image exactly.

#ifndef CARDLESS_OPS_ATEN_POOLING_AVERAGING_H_
#define CARDLESS_OPS_ATEN_POOLING_AVERAGING_H_

#include <cstdint>
#include <optional>
#include <type_traits>

#include "ops/lib/pooling/window.h"
#include "ops/lib/resampling/blend.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The sum of a window is divided by the product of Divisor() over its axes.
struct MeanShare : Share {
  int64_t Divisor(int64_t output) const { return At(output).count; }
};

struct MeanWindow : Window {
  int64_t Divisor(int64_t output) const {
    if (fixed_divisor != 0) return fixed_divisor;
    return counts_padding ? Lesser(taps, inputs + padding - Position(output, 0))
                          : At(output).count;
  }

  bool counts_padding = false;
  int64_t fixed_divisor = 0;
};

inline Axes<MeanShare> MeanShares(const Axes<Share>& shares) {
  return MakeAxes(3, [&](int i) { return MeanShare{shares[i]}; });
}

inline Axes<MeanWindow> MeanWindows(Call call, Tensor input, int dims,
                                    const Shape& kernel, const Shape& stride,
                                    const Shape& padding, bool ceil_mode,
                                    bool count_include_pad,
                                    std::optional<int64_t> divisor) {
  call.Check(divisor != 0, "divisor must be not zero");
  const auto windows = PoolingWindows(call, input, dims, kernel, stride,
                                      padding, {1}, ceil_mode);
  return MakeAxes(3, [&](int i) {
    call.Check(dims == 2 || windows[i].taps <= windows[i].inputs,
               "input image of shape ", input.sizes(),
               " smaller than kernel size ", kernel);
    return MeanWindow{windows[i], count_include_pad,
                      divisor ? (i == 0 ? *divisor : 1) : 0};
  });
}

template <typename T>
T Quotient(T sum, T divisor) {
  if constexpr (std::is_integral_v<T>) {
    // Dividing the least integer by -1 would trap, and so would a divisor that
    // has overflowed to 0.
    if (divisor == -1 || divisor == 0)
      return static_cast<T>(static_cast<uint64_t>(sum) * divisor);
  }
  return sum / divisor;
}

// Queues the division of each window's sum by its divisor. `from` and `to` are
// blocks of the pooled shape, and may be the same tensor.
template <DtypeSet kTypes, typename Axis>
void DivideWindows(Call call, const Axes<Axis>& axes, Tensor from, Tensor to) {
  call.Dispatch<kTypes>(from.dtype(), [&]<typename T>() {
    const auto kernel = [axes](Run run, Block<const T> from, Block<T> to) {
      const int64_t size = to.row_size();
      T* divisors[3];
      for (int i = 0; i < 3; ++i) {
        // The divisors along the width are repeated for each lane, so that a
        // row takes a single loop.
        const int64_t repeats = i == 2 ? to.lanes : 1;
        T* next = divisors[i] = run.Scratch<T>(axes[i].outputs * repeats);
        for (int64_t j = 0; j < axes[i].outputs; ++j) {
          const auto divisor = static_cast<T>(axes[i].Divisor(j));
          for (int64_t k = 0; k < repeats; ++k) *next++ = divisor;
        }
      }
      run.ForRanges(to.rows(), size, [&](int64_t begin, int64_t end) {
        for (RowCursor at(to, begin); at.row < end; at.Advance()) {
          const T outer = divisors[0][at.z] * divisors[1][at.y];
          const T* sums = from.RowAt(at.row);
          T* row = to.RowAt(at.row);
          for (int64_t i = 0; i < size; ++i)
            row[i] = Quotient(sums[i], outer * divisors[2][i]);
        }
      });
    };
    Launch(call, kernel, Reads(from), Writes(to));
  });
}

template <DtypeSet kTypes, typename Axis>
Tensor PoolMeans(Call call, Tensor self, int dims, const Axes<Axis>& axes) {
  call.CheckDtype(kFloats | kTypes, self.dtype());
  return PlanarImages(call, dims, self)
      .Transform(self, OutputSizes(self, dims, axes), WideType(self.dtype()),
                 [&](Tensor from, Tensor to) {
                   Blend<kTypes>(call, axes, from, to);
                   DivideWindows<kTypes>(call, axes, to, to);
                 });
}

template <DtypeSet kTypes, typename Axis>
Tensor MeansGradient(Call call, Tensor grad, Tensor self, int dims,
                     const Axes<Axis>& axes) {
  call.CheckShape("grad_output", grad, OutputSizes(self, dims, axes));
  call.CheckSameDtype(self, grad);
  call.CheckDtype(kFloats | kTypes, grad.dtype());
  return PlanarImages(call, dims, self)
      .Transform(grad, self.sizes(), WideType(grad.dtype()),
                 [&](Tensor from, Tensor to) {
                   const Tensor shares =
                       call.Temporary(from.dtype(), from.sizes());
                   DivideWindows<kTypes>(call, axes, from, shares);
                   Spread<kTypes>(call, axes, shares, to);
                 });
}

template <int kDims>
struct AveragePooling {
  static Tensor Plan(Call call, Tensor self, const Shape& kernel_size,
                     const Shape& stride, const Shape& padding, bool ceil_mode,
                     bool count_include_pad,
                     std::optional<int64_t> divisor_override) {
    return PoolMeans<kWideNumbers>(
        call, self, kDims,
        MeanWindows(call, self, kDims, kernel_size, stride, padding, ceil_mode,
                    count_include_pad, divisor_override));
  }
};

template <int kDims>
struct AveragePoolingBackward {
  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_output);
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Shape, kernel_size);
    CARDLESS_ARGUMENT(Shape, stride);
    CARDLESS_ARGUMENT(Shape, padding);
    CARDLESS_ARGUMENT(bool, ceil_mode);
    CARDLESS_ARGUMENT(bool, count_include_pad);
    CARDLESS_ARGUMENT(std::optional<int64_t>, divisor_override);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    return MeansGradient<kWideNumbers>(
        call, in.grad_output, in.self, kDims,
        MeanWindows(call, in.self, kDims, in.kernel_size, in.stride, in.padding,
                    in.ceil_mode, in.count_include_pad, in.divisor_override));
  }
};

template <int kDims>
struct AdaptiveAveragePooling {
  static Tensor Plan(Call call, Tensor self, const Shape& output_size) {
    const auto shares = AdaptiveWindows(call, self, kDims, output_size,
                                        /*needs_channels=*/kDims == 3);
    return PoolMeans<kWideFloats>(call, self, kDims, MeanShares(shares));
  }
};

template <int kDims>
struct AdaptiveAveragePoolingBackward {
  static Tensor Plan(Call call, Tensor grad, Tensor self) {
    return MeansGradient<kWideFloats>(
        call, grad, self, kDims,
        MeanShares(AdaptiveWindowsOf(call, self, kDims, grad)));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_POOLING_AVERAGING_H_
