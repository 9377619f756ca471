// Separable linear operators on images, such as interpolation and average
// pooling. Blend() sums the inputs of each output. Spread() is its transpose,
// and so computes the gradient.
//
// For a weighted sum, an Axis has two methods instead of At(). `Reach()`
// returns the greatest number of inputs that an output has.
// `Weigh(spans, weights)` fills in a span and Reach() weights for each output.

#ifndef CARDLESS_OPS_LIB_RESAMPLING_BLEND_H_
#define CARDLESS_OPS_LIB_RESAMPLING_BLEND_H_

#include <cstdint>

#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A table of the inputs of each output along one axis, and of their weights.
template <typename T, typename Axis>
class Taps {
 public:
  [[gnu::noinline]] Taps(Run run, const Axis& axis) {
    if constexpr (kWeighted) {
      reach_ = axis.Reach();
      const int64_t count = axis.outputs * reach_;
      auto* spans = run.Scratch<Span>(axis.outputs);
      auto* exact = run.Scratch<double>(count);
      Clear(exact, count);
      axis.Weigh(spans, exact);
      spans_ = spans;
      weights_ = run.Scratch<T>(count);
      for (int64_t i = 0; i < count; ++i)
        weights_[i] = static_cast<T>(exact[i]);
    } else {
      spans_ = Tabulate(run, axis);
    }
  }

  // Calls `body(input, weight)` for each input of `output`.
  void ForEach(int64_t output, auto body) const {
    const Span span = spans_[output];
    for (int64_t i = 0; i < span.count; ++i) {
      body(span[i], kWeighted ? weights_[output * reach_ + i] : T{1});
    }
  }

 private:
  static constexpr bool kWeighted = requires(Axis axis) { axis.Reach(); };

  const Span* spans_;
  T* weights_ = nullptr;
  int64_t reach_ = 0;
};

template <typename T>
[[gnu::noinline]] void AddScaled(T* __restrict sums, const T* __restrict terms,
                                 T weight, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += weight * terms[i];
}

// The kernels of Blend() and Spread(). Along depth and height they combine
// whole rows, which vectorizes well. Along the width they vectorize over the
// lanes of a pixel if it has many, and otherwise process several rows for each
// tap.
template <typename T, typename Axis>
class Blender {
 public:
  Blender(Run run, const Axes<Axis>& axes)
      : run_(run),
        deep_(run, axes[0]),
        down_(run, axes[1]),
        across_(run, axes[2]) {}

  void Blend(Block<const T> input, Block<T> output) const {
    const int64_t size = input.row_size();
    run_.ForRanges(output.rows(), RowCost(input, output),
                   [&](int64_t begin, int64_t end) {
                     T* group = run_.Scratch<T>(kGroup * size);
                     for (RowCursor at(output, begin); at.row < end;) {
                       const int64_t rows = Lesser(kGroup, end - at.row);
                       T* first = output.RowAt(at.row);
                       Clear(group, rows * size);
                       for (int64_t r = 0; r < rows; ++r, at.Advance()) {
                         ForEachRow(input, at, [&](const T* row, T weight) {
                           AddScaled(group + r * size, row, weight, size);
                         });
                       }
                       BlendAcross(group, size, first, output, rows);
                     }
                   });
  }

  // Each plane is handled by one thread, so that the order of its sums is
  // fixed.
  void Spread(Block<const T> output, Block<T> input) const {
    const int64_t size = input.row_size();
    const int64_t plane_rows = output.depth * output.height;
    if (plane_rows == 0) return Clear(input.data, input.rows() * size);
    const int64_t cost = input.plane_size() + output.plane_size();
    run_.ForRanges(input.planes, cost, [&](int64_t begin, int64_t end) {
      T* group = run_.Scratch<T>(kGroup * size);
      for (RowCursor at(output, begin * plane_rows); at.plane < end;) {
        const int64_t rows = Lesser(kGroup, end * plane_rows - at.row);
        Clear(group, rows * size);
        SpreadAcross(group, size, output.RowAt(at.row), output, rows);
        for (int64_t r = 0; r < rows; ++r, at.Advance()) {
          if (at.z == 0 && at.y == 0)
            Clear(input.Plane(at.plane), input.plane_size());
          ForEachRow(input, at, [&](T* row, T weight) {
            AddScaled(row, group + r * size, weight, size);
          });
        }
      }
    });
  }

 private:
  static constexpr int kGroup = 4;
  static constexpr int kManyLanes = 8;

  // Calls `body(row, weight)` for each input row that contributes to the output
  // row `at`.
  void ForEachRow(const auto& input, const RowCursor& at, auto body) const {
    deep_.ForEach(at.z, [&](int64_t z, T outer) {
      down_.ForEach(at.y, [&](int64_t y, T inner) {
        body(input.RowAt(input.RowIndex(at.plane, z, y)), outer * inner);
      });
    });
  }

  // Calls `body(input, output, weight)` with the offsets of each pair of pixels
  // that a tap connects. It covers `rows` rows of `size` input elements each.
  void ForEachPixel(int64_t size, const auto& output, int64_t rows,
                    auto body) const {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t x = 0; x < output.width; ++x) {
        across_.ForEach(x, [&](int64_t source, T weight) {
          body(r * size + source * output.lanes,
               r * output.row_size() + x * output.lanes, weight);
        });
      }
    }
  }

  void BlendAcross(const T* __restrict group, int64_t size, T* __restrict first,
                   Block<T> output, int64_t rows) const {
    const int64_t lanes = output.lanes;
    if (lanes >= kManyLanes || rows < kGroup) {
      Clear(first, rows * output.row_size());
      return ForEachPixel(size, output, rows,
                          [&](int64_t from, int64_t to, T weight) {
                            AddScaled(first + to, group + from, weight, lanes);
                          });
    }
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t x = 0; x < output.width; ++x) {
        T sums[kGroup] = {};
        across_.ForEach(x, [&](int64_t source, T weight) {
          const T* column = group + source * lanes + lane;
#pragma GCC unroll 4
          for (int r = 0; r < kGroup; ++r) sums[r] += weight * column[r * size];
        });
        T* column = first + x * lanes + lane;
#pragma GCC unroll 4
        for (int r = 0; r < kGroup; ++r)
          column[r * output.row_size()] = sums[r];
      }
    }
  }

  void SpreadAcross(T* __restrict group, int64_t size,
                    const T* __restrict first, Block<const T> output,
                    int64_t rows) const {
    const int64_t lanes = output.lanes;
    if (lanes >= kManyLanes || rows < kGroup) {
      return ForEachPixel(size, output, rows,
                          [&](int64_t to, int64_t from, T weight) {
                            AddScaled(group + to, first + from, weight, lanes);
                          });
    }
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t x = 0; x < output.width; ++x) {
        const T* terms = first + x * lanes + lane;
        across_.ForEach(x, [&](int64_t source, T weight) {
          T* column = group + source * lanes + lane;
#pragma GCC unroll 4
          for (int r = 0; r < kGroup; ++r)
            column[r * size] += weight * terms[r * output.row_size()];
        });
      }
    }
  }

  Run run_;
  Taps<T, Axis> deep_;
  Taps<T, Axis> down_;
  Taps<T, Axis> across_;
};

// Queues the operator from the block `input` to the block `output`, which must
// not be empty. images.h defines blocks.
template <DtypeSet kTypes = kWideFloats, typename Axis>
void Blend(Call call, const Axes<Axis>& axes, Tensor input, Tensor output) {
  call.Dispatch<kTypes>(input.dtype(), [&]<typename T>() {
    const auto kernel = [axes](Run run, Block<const T> input, Block<T> output) {
      Blender<T, Axis>(run, axes).Blend(input, output);
    };
    Launch(call, kernel, Reads(input), Writes(output));
  });
}

// Queues the transpose of Blend().
template <DtypeSet kTypes = kWideFloats, typename Axis>
void Spread(Call call, const Axes<Axis>& axes, Tensor grad, Tensor result) {
  call.Dispatch<kTypes>(grad.dtype(), [&]<typename T>() {
    const auto kernel = [axes](Run run, Block<const T> grad, Block<T> result) {
      Blender<T, Axis>(run, axes).Spread(grad, result);
    };
    Launch(call, kernel, Reads(grad), Writes(result));
  });
}

// Returns the gradient with respect to an input of the shape `sizes`.
template <typename Axis>
Tensor SpreadGradient(Call call, const Images& images, const Axes<Axis>& axes,
                      Tensor grad, const Shape& sizes) {
  call.CheckDtype(kFloats, grad.dtype());
  return images.Transform(
      grad, sizes, WideType(grad.dtype()),
      [&](Tensor from, Tensor to) { Spread(call, axes, from, to); });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_RESAMPLING_BLEND_H_
