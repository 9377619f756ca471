// The plans and kernels of grid_sample. Kernels see the grid as [batch, points,
// coordinates], and the output as [batch, channels, points].

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_GRID_SAMPLING_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_GRID_SAMPLING_H_

#include <array>
#include <cstdint>

#include "ops/aten/resampling/stencil.h"
#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Caches the stencils of a run of grid points, so that all channels reuse them.
template <typename T, int kDims, bool kSlopes = false>
class Stencils {
 public:
  Stencils(GridOptions options, Layout image, View<const T> grid)
      : options_(options), image_(image), grid_(grid) {}

  // Splits the points [begin, end), which are numbered across the whole batch,
  // into runs. For each run it computes the stencils and then calls
  // `body(sample, first, count)`.
  void ForRuns(int64_t begin, int64_t end, auto body) {
    const int64_t points = grid_.size(1);
    while (begin < end) {
      const int64_t first = begin % points;
      const int64_t count = Lesser(kRun, Lesser(points - first, end - begin));
      for (int64_t i = 0; i < count; ++i) {
        stencils_[i].Place(options_, image_,
                           grid_.data() + (begin + i) * kDims);
      }
      body(begin / points, first, count);
      begin += count;
    }
  }

  const auto& operator[](int64_t i) const { return stencils_[i]; }

 private:
  static constexpr int kRun = 64;

  GridOptions options_;
  Layout image_;
  View<const T> grid_;
  Stencil<T, kDims, kSlopes> stencils_[kRun];
};

template <typename T>
T* ChannelOf(View<T> tensor, int64_t sample, int64_t channel) {
  return tensor.data() + sample * tensor.stride(0) + channel * tensor.stride(1);
}

// Checks the arguments that the forward and backward operators share, and
// queues their kernels.
template <int kDims>
class GridSampler {
 public:
  GridSampler(Call call, Tensor input, Tensor grid, int64_t interpolation,
              int64_t padding_mode, bool align_corners)
      : call_(call),
        input_(input),
        grid_(grid),
        type_(WideType(input.dtype())),
        options_{static_cast<Interpolation>(interpolation),
                 static_cast<PaddingMode>(padding_mode), align_corners} {
    const auto expect = [&](bool condition, const char* what) {
      call.Check(condition, "grid_sampler(): expected ", what,
                 ", but got input with sizes ", input.sizes(),
                 " and grid with sizes ", grid.sizes());
    };
    expect(input.rank() == kDims + 2 && grid.rank() == kDims + 2,
           kDims == 2 ? "4D input and grid" : "5D input and grid");
    expect(input.size(0) == grid.size(0),
           "grid and input to have same batch size");
    expect(grid.size(-1) == kDims,
           kDims == 2 ? "grid to have size 2 in last dimension"
                      : "grid to have size 3 in last dimension");
    for (int dim = 2; dim < input.rank(); ++dim) {
      expect(input.size(dim) > 0, "input to have non-empty spatial dimensions");
    }
    call.Check(interpolation >= 0 && interpolation <= 2 && padding_mode >= 0 &&
                   padding_mode <= 2,
               "grid_sampler(): unknown interpolation mode ", interpolation,
               " or padding mode ", padding_mode);
    call.Check(kDims == 2 || options_.interpolation != Interpolation::kCubic,
               "grid_sampler(): bicubic interpolation only supports 4D input");
    call.CheckSameDtype(input, grid);
    call.CheckDtype(kFloats, input.dtype());
  }

  Tensor Sample() const {
    const Tensor input = call_.Cast(input_, type_);
    const Tensor grid = Dense(grid_, GridSizes());
    return Compute(0, OutputSizes(), [&]<typename T>(Tensor output) {
      const auto kernel = [options = options_](Run run, View<const T> input,
                                               View<const T> grid,
                                               View<T> output) {
        const int64_t channels = input.size(1);
        run.ForRanges(
            grid.rows(), kCost * channels, [&](int64_t begin, int64_t end) {
              Stencils<T, kDims> stencils(options, input, grid);
              stencils.ForRuns(begin, end,
                               [&](int64_t n, int64_t first, int64_t count) {
                                 for (int64_t c = 0; c < channels; ++c) {
                                   const T* pixels = ChannelOf(input, n, c);
                                   T* samples = ChannelOf(output, n, c) + first;
                                   for (int64_t i = 0; i < count; ++i) {
                                     T sum = stencils[i].bias;
                                     stencils[i].ForEach([&](const auto& tap) {
                                       sum += tap.weight * pixels[tap.offset];
                                     });
                                     samples[i] = sum;
                                   }
                                 }
                               });
            });
      };
      Launch(call_, kernel, Reads(input), Reads(grid), Writes(output));
    });
  }

  std::array<Tensor, 2> Gradients(Tensor grad, bool of_input) const {
    call_.CheckShape("grad_output", grad, OutputSizes());
    call_.CheckSameDtype(input_, grad);
    const Tensor grid = Dense(grid_, GridSizes());
    grad = Dense(grad, grad.sizes());
    return {of_input ? InputGradient(grad, grid) : Tensor(),
            GridGradient(grad, grid)};
  }

 private:
  // An estimate of how many elements a point touches in each channel.
  static constexpr int64_t kCost = 8;
  // For the input's gradient, this many channels share a thread and its
  // stencils.
  static constexpr int64_t kChannelGroup = 16;

  Shape Points() const { return grid_.sizes().First(kDims + 1).From(1); }
  Shape GridSizes() const { return {grid_.size(0), Points().Product(), kDims}; }
  Shape OutputSizes() const { return Resized(input_.sizes(), Points()); }

  Tensor Dense(Tensor tensor, const Shape& sizes) const {
    return call_.Reshape(call_.Cast(tensor, type_), sizes);
  }

  // Allocates and returns the contiguous result number `index`, which
  // `queue<T>(tensor)` computes in fp32 or fp64.
  Tensor Compute(int index, const Shape& sizes, auto queue) const {
    return ComputeAs(call_, type_, call_.Result(index, input_.dtype(), sizes),
                     [&](Tensor wide) {
                       call_.Dispatch<kWideFloats>(type_, [&]<typename T>() {
                         queue.template operator()<T>(wide);
                       });
                     });
  }

  Tensor InputGradient(Tensor grad, Tensor grid) const {
    return Compute(0, input_.sizes(), [&]<typename T>(Tensor result) {
      const auto kernel = [options = options_](Run run, View<const T> grad,
                                               View<const T> grid,
                                               View<T> result) {
        const int64_t points = grid.size(1);
        const int64_t area = result.sizes().From(2).Product();
        const int64_t groups = (result.size(1) - 1) / kChannelGroup + 1;
        run.ForEach(
            result.size(0) * groups, kChannelGroup * (kCost * points + area),
            [&](int64_t item) {
              const int64_t sample = item / groups;
              const int64_t low = item % groups * kChannelGroup;
              const int64_t high = Lesser(low + kChannelGroup, result.size(1));
              Clear(ChannelOf(result, sample, low), (high - low) * area);
              Stencils<T, kDims> stencils(options, result, grid);
              stencils.ForRuns(sample * points, (sample + 1) * points,
                               [&](int64_t n, int64_t first, int64_t count) {
                                 for (int64_t c = low; c < high; ++c) {
                                   T* sums = ChannelOf(result, n, c);
                                   const T* terms =
                                       ChannelOf(grad, n, c) + first;
                                   for (int64_t i = 0; i < count; ++i) {
                                     const T term = terms[i];
                                     stencils[i].ForEach([&](const auto& tap) {
                                       sums[tap.offset] += tap.weight * term;
                                     });
                                   }
                                 }
                               });
            });
      };
      Launch(call_, kernel, Reads(grad), Reads(grid), Writes(result));
    });
  }

  Tensor GridGradient(Tensor grad, Tensor grid) const {
    const Tensor input = call_.Cast(input_, type_);
    return Compute(1, grid_.sizes(), [&]<typename T>(Tensor result) {
      const auto kernel = [options = options_](
                              Run run, View<const T> grad, View<const T> input,
                              View<const T> grid, View<T> result) {
        const int64_t channels = input.size(1);
        run.ForRanges(
            grid.rows(), kCost * channels + 1, [&](int64_t begin, int64_t end) {
              Clear(result.data() + begin * kDims, (end - begin) * kDims);
              Stencils<T, kDims, true> stencils(options, input, grid);
              stencils.ForRuns(
                  begin, end, [&](int64_t n, int64_t first, int64_t count) {
                    T* sums =
                        result.data() + (n * grid.size(1) + first) * kDims;
                    for (int64_t c = 0; c < channels; ++c) {
                      const T* pixels = ChannelOf(input, n, c);
                      const T* terms = ChannelOf(grad, n, c) + first;
                      for (int64_t i = 0; i < count; ++i) {
                        T slopes[kDims] = {};
                        stencils[i].ForEach([&](const auto& tap) {
#pragma GCC unroll 3
                          for (int d = 0; d < kDims; ++d)
                            slopes[d] += tap.slopes[d] * pixels[tap.offset];
                        });
#pragma GCC unroll 3
                        for (int d = 0; d < kDims; ++d)
                          sums[i * kDims + d] += slopes[d] * terms[i];
                      }
                    }
                  });
            });
      };
      Launch(call_, kernel, Reads(grad), Reads(input), Reads(grid),
             Writes(result));
    });
  }

  Call call_;
  Tensor input_;
  Tensor grid_;
  Dtype type_;
  GridOptions options_;
};

template <int kDims>
struct GridSampling {
  static Tensor Plan(Call call, Tensor input, Tensor grid,
                     int64_t interpolation_mode, int64_t padding_mode,
                     bool align_corners) {
    return GridSampler<kDims>(call, input, grid, interpolation_mode,
                              padding_mode, align_corners)
        .Sample();
  }
};

// As in PyTorch, the grid's gradient is computed whatever `output_mask` says.
template <int kDims>
struct GridSamplingBackward {
  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor input,
                                    Tensor grid, int64_t interpolation_mode,
                                    int64_t padding_mode, bool align_corners,
                                    const Shape& output_mask) {
    CheckLength(call, "output_mask", output_mask, 2);
    return GridSampler<kDims>(call, input, grid, interpolation_mode,
                              padding_mode, align_corners)
        .Gradients(grad, output_mask[0] != 0);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RESAMPLING_GRID_SAMPLING_H_
