// The plans and kernels of grid_sample. Kernels see the grid as [batch, points,
// coordinates], and the output as [batch, channels, points].

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_GRID_SAMPLING_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_GRID_SAMPLING_H_

#include <array>
#include <cstdint>

#include "ops/aten/resampling/channel_units.h"
#include "ops/aten/resampling/stencil.h"
#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Caches the stencils of a run of grid points, so that all channels reuse them.
template <typename T, int kDims, bool kSlopes = false>
class Stencils {
 public:
  static constexpr int kRun = 64;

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
  GridOptions options_;
  Layout image_;
  View<const T> grid_;
  Stencil<T, kDims, kSlopes> stencils_[kRun];
};

// The kernels. `Unit` is OneChannel or ChannelBundle.
template <typename T, int kDims, typename Unit>
class GridKernels {
 public:
  GridKernels(Run run, GridOptions options, View<const T> grid)
      : run_(run), options_(options), grid_(grid) {}

  void Sample(View<const T> input, View<T> output) const {
    const int64_t channels = input.size(1);
    const Unit unit(run_, input);
    run_.ForRanges(
        grid_.rows(), kCost * channels, [&](int64_t begin, int64_t end) {
          Stencils<T, kDims> stencils(options_, input, grid_);
          Value buffer[kRun];
          stencils.ForRuns(
              begin, end, [&](int64_t n, int64_t first, int64_t count) {
                for (int64_t c = 0; c < channels; c += Unit::kChannels) {
                  const Value* pixels = unit.Pixels(n, c);
                  Unit::Write(output, c, ChannelOf(output, n, c) + first, count,
                              buffer, [&](Value* samples) {
                                for (int64_t i = 0; i < count; ++i) {
                                  Value sum = stencils[i].bias - Value{};
                                  stencils[i].ForEach([&](const auto& tap) {
                                    sum += tap.weight * pixels[tap.offset];
                                  });
                                  samples[i] = sum;
                                }
                              });
                }
              });
        });
  }

  // Each unit of a sample belongs to one thread, which fixes the order of its
  // sums.
  void InputGradient(View<const T> grad, View<T> result) const {
    // Single channels share their stencils in groups.
    constexpr int64_t kGroup = Unit::kChannels == 1 ? 16 : Unit::kChannels;
    const int64_t area = result.sizes().From(2).Product();
    const int64_t groups = (result.size(1) - 1) / kGroup + 1;
    const int64_t cost = kGroup * (kCost * grid_.size(1) + area);
    run_.ForRanges(
        result.size(0) * groups, cost, [&](int64_t begin, int64_t end) {
          auto* buffer = run_.Scratch<Value>(
              Unit::kChannels == 1 ? 0 : area + Unit::kChannels);
          for (int64_t item = begin; item < end; ++item) {
            const int64_t n = item / groups;
            const int64_t low = item % groups * kGroup;
            const int64_t high = Lesser(low + kGroup, result.size(1));
            Unit::Write(
                result, low, ChannelOf(result, n, low), area, buffer,
                [&](Value* sums) { Spread(grad, result, n, low, high, sums); });
          }
        });
  }

  void GridGradient(View<const T> grad, View<const T> input,
                    View<T> result) const {
    const int64_t channels = input.size(1);
    const Unit unit(run_, input);
    run_.ForRanges(
        grid_.rows(), kCost * channels + 1, [&](int64_t begin, int64_t end) {
          Stencils<T, kDims, true> stencils(options_, input, grid_);
          Value buffer[kRun];
          Value sums[kRun * kDims];
          stencils.ForRuns(
              begin, end, [&](int64_t n, int64_t first, int64_t count) {
                Clear(sums, count * kDims);
                for (int64_t c = 0; c < channels; c += Unit::kChannels) {
                  const Value* pixels = unit.Pixels(n, c);
                  const Value* terms = Unit::Read(
                      grad, c, ChannelOf(grad, n, c) + first, count, buffer);
                  for (int64_t i = 0; i < count; ++i) {
                    Value slopes[kDims] = {};
                    stencils[i].ForEach([&](const auto& tap) {
#pragma GCC unroll 3
                      for (int d = 0; d < kDims; ++d)
                        slopes[d] += tap.slopes[d] * pixels[tap.offset];
                    });
#pragma GCC unroll 3
                    for (int d = 0; d < kDims; ++d)
                      sums[i * kDims + d] +=
                          Unit::Trimmed(grad, c, slopes[d] * terms[i]);
                  }
                }
                T* totals = result.data() + (n * grid_.size(1) + first) * kDims;
                for (int64_t i = 0; i < count * kDims; ++i)
                  totals[i] = Unit::Total(sums[i]);
              });
        });
  }

 private:
  using Value = typename Unit::Value;
  static constexpr int kRun = Stencils<T, kDims>::kRun;
  // An estimate of how many elements a point touches in each channel.
  static constexpr int64_t kCost = 8;

  // Sets `sums` to the gradient of the channels [low, high) of one sample, one
  // unit after the other.
  void Spread(View<const T> grad, Layout image, int64_t sample, int64_t low,
              int64_t high, Value* sums) const {
    const int64_t points = grid_.size(1);
    const int64_t area = image.sizes().From(2).Product();
    Clear(sums, ((high - low - 1) / Unit::kChannels + 1) * area);
    Stencils<T, kDims> stencils(options_, image, grid_);
    Value buffer[kRun];
    stencils.ForRuns(
        sample * points, (sample + 1) * points,
        [&](int64_t n, int64_t first, int64_t count) {
          Value* plane = sums;
          for (int64_t c = low; c < high; c += Unit::kChannels, plane += area) {
            const Value* terms = Unit::Read(
                grad, c, ChannelOf(grad, n, c) + first, count, buffer);
            for (int64_t i = 0; i < count; ++i) {
              const Value term = terms[i];
              stencils[i].ForEach([&](const auto& tap) {
                plane[tap.offset] += tap.weight * term;
              });
            }
          }
        });
  }

  Run run_;
  GridOptions options_;
  View<const T> grid_;
};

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
    return Compute(
        0, OutputSizes(),
        [](const auto& kernels, auto input, auto output) {
          kernels.Sample(input, output);
        },
        Dense(grid_, GridSizes()), Input());
  }

  std::array<Tensor, 2> Gradients(Tensor grad, bool of_input) const {
    call_.CheckShape("grad_output", grad, OutputSizes());
    call_.CheckSameDtype(input_, grad);
    const Tensor grid = Dense(grid_, GridSizes());
    grad = Dense(grad, grad.sizes());
    const auto input_gradient = [](const auto& kernels, auto grad,
                                   auto result) {
      kernels.InputGradient(grad, result);
    };
    const auto grid_gradient = [](const auto& kernels, auto grad, auto input,
                                  auto result) {
      kernels.GridGradient(grad, input, result);
    };
    return {of_input ? Compute(0, input_.sizes(), input_gradient, grid, grad)
                     : Tensor(),
            Compute(1, grid_.sizes(), grid_gradient, grid, grad, Input())};
  }

 private:
  Shape Points() const { return grid_.sizes().First(kDims + 1).From(1); }
  Shape GridSizes() const { return {grid_.size(0), Points().Product(), kDims}; }
  Shape OutputSizes() const { return Resized(input_.sizes(), Points()); }

  Tensor Dense(Tensor tensor, const Shape& sizes) const {
    return call_.Reshape(call_.Cast(tensor, type_), sizes);
  }

  // Transposing the images pays if they have many channels, and are not sampled
  // sparsely.
  bool UsesBundles() const {
    return input_.size(1) >= 6 &&
           Points().Product() >= input_.sizes().From(2).Product() / 8;
  }

  Tensor Input() const {
    return UsesBundles() ? Dense(input_, input_.sizes())
                         : call_.Cast(input_, type_);
  }

  // Allocates and returns the contiguous result number `index`, which
  // `body(kernels, inputs..., result)` computes in fp32 or fp64.
  Tensor Compute(int index, const Shape& sizes, auto body, Tensor grid,
                 auto... inputs) const {
    const auto queue = [&]<typename T, typename Unit>(Tensor result) {
      const auto kernel = [body, options = options_](
                              Run run, View<const T> grid, View<T> result,
                              auto... views) {
        body(GridKernels<T, kDims, Unit>(run, options, grid),
             View<const T>(views)..., result);
      };
      Launch(call_, kernel, Reads(grid), Writes(result), Reads(inputs)...);
    };
    return ComputeAs(
        call_, type_, call_.Result(index, input_.dtype(), sizes),
        [&](Tensor wide) {
          call_.Dispatch<kWideFloats>(type_, [&]<typename T>() {
            if (UsesBundles())
              return queue.template operator()<T, ChannelBundle<T>>(wide);
            queue.template operator()<T, OneChannel<T>>(wide);
          });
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
