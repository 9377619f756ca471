// The kernel of max pooling, which finds the greatest element of each window
// and its position in the plane. The first of equal elements wins, but a NaN
// beats everything before it.

#ifndef CARDLESS_OPS_ATEN_POOLING_MAXIMA_H_
#define CARDLESS_OPS_ATEN_POOLING_MAXIMA_H_

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "ops/lib/common/tiles.h"
#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Tracks the maxima of several windows that lie `step` elements apart, one in
// each SIMD lane. A single window uses a step of 0, because vector code avoids
// the branches that scalar code would have.
template <typename T, int... kLane>
struct WindowVector {
  static constexpr int kCount = sizeof...(kLane);
  using Position = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  using Values [[gnu::vector_size(kCount * sizeof(T))]] = T;
  using Positions [[gnu::vector_size(kCount * sizeof(T))]] = Position;
  using Indices [[gnu::vector_size(kCount * sizeof(int64_t))]] = int64_t;

  WindowVector(T least, int64_t first)
      : best(Values{} + least),
        where(Positions{} + static_cast<Position>(first)) {}

  static Values Load(const T* first, int64_t step) {
    if (step == 0 || step > 2) return Values{first[kLane * step]...};
    Values low;
    __builtin_memcpy(&low, first, sizeof low);
    if (step == 1) return low;
    // The two loads overlap by one element, so that nothing past the last
    // lane's element is read.
    Values high;
    __builtin_memcpy(&high, first + kCount - 1, sizeof high);
    return __builtin_shufflevector(low, high,
                                   (2 * kLane + 2 * kLane / kCount)...);
  }

  // Updates the maxima with `values`. `position` is the position of the first
  // lane's element.
  void Meet(Values values, int64_t position) {
    const auto wins = (values > best) | (values != values);
    best = wins ? values : best;
    where = wins ? Positions{} + static_cast<Position>(position) : where;
  }

  // Stores the results. Each lane's window lies `shift` pixels after the
  // previous lane's.
  void Store(T* maxima, int64_t* positions, int64_t step, int64_t shift) const {
    if (step == 0) {
      *maxima = best[0];
      *positions = where[0];
      return;
    }
    const Positions at =
        where + Positions{kLane...} * static_cast<Position>(shift);
    __builtin_memcpy(maxima, &best, sizeof best);
    const Indices indices = __builtin_convertvector(at, Indices);
    __builtin_memcpy(positions, &indices, sizeof indices);
  }

  Values best;
  Positions where;
};

// Pools the windows of one output row.
template <typename T>
class WindowRow {
 public:
  // A window that lies entirely in the padding gets the value `least` and the
  // position -1.
  WindowRow(Block<const T> input, int64_t plane, Span deep, Span down, T least)
      : plane_(input.Plane(plane)),
        lanes_(input.lanes),
        deep_(Scaled(deep, input.height * input.width)),
        down_(Scaled(down, input.width)),
        least_(least) {}

  static bool FillsVector(Interior interior) {
    return interior.spacing > 0 && interior.end - interior.begin >= kVector;
  }

  // Vectorizes over the channels if they are last, and otherwise over the
  // interior of the row.
  [[gnu::flatten]] void Pool(const Span* across, Interior interior,
                             int64_t width, T* maxima,
                             int64_t* positions) const {
    const bool along_row = lanes_ == 1 && FillsVector(interior);
    for (int64_t x = 0; x < width; ++x) {
      const int64_t at = x * lanes_;
      if (along_row && x == interior.begin) {
        WithWidest(interior.end - x, [&](auto vector) {
          ForVectors(x, interior.end, vector.size(), [&](int64_t i) {
            Scan(vector, across[i], 0, interior.spacing, interior.spacing,
                 maxima + i, positions + i);
          });
        });
        x = interior.end - 1;
      } else if (lanes_ >= kVector) {
        WithWidest(lanes_, [&](auto vector) {
          ForVectors(0, lanes_, vector.size(), [&](int64_t lane) {
            Scan(vector, across[x], lane, 1, 0, maxima + at + lane,
                 positions + at + lane);
          });
        });
      } else {
        for (int64_t lane = 0; lane < lanes_; ++lane) {
          Scan(EveryLane(), across[x], lane, 0, 0, maxima + at + lane,
               positions + at + lane);
        }
      }
    }
  }

 private:
  // A vector of more than 32 bytes would not fit in the rows of small images.
  static constexpr int kVector =
      Lesser(CARDLESS_REGISTER_BYTES, 32) / sizeof(T);
  using EveryLane = std::make_integer_sequence<int, kVector>;

  // Calls `body` with the lanes of the widest vector that `count` windows fill.
  [[gnu::always_inline]] static void WithWidest(int64_t count, auto body) {
    if (count < kLanesFor<T>) return body(EveryLane());
    body(std::make_integer_sequence<int, kLanesFor<T>>());
  }

  static Span Scaled(Span span, int64_t pixels) {
    return {span.first * pixels, span.count,
            span.count > 1 ? span.step * pixels : 0};
  }

  // The last vector overlaps the previous one, so no remainder loop is needed.
  static void ForVectors(int64_t begin, int64_t end, int size, auto body) {
    for (int64_t i = begin; i < end; i += size) body(Lesser(i, end - size));
  }

  // Pools one vector of windows, which lie `step` elements and `shift` pixels
  // apart.
  template <int... kLane>
  [[gnu::always_inline]] void Scan(std::integer_sequence<int, kLane...>,
                                   Span across, int64_t lane, int64_t step,
                                   int64_t shift, T* maxima,
                                   int64_t* positions) const {
    const int64_t corner = deep_.first + down_.first + across.first;
    if (deep_.count == 0 || down_.count == 0 || across.count == 0)
        [[unlikely]] {
      return WindowVector<T, kLane...>(least_, -1)
          .Store(maxima, positions, step, 0);
    }
    WindowVector<T, kLane...> windows(least_, corner);
    const int64_t hop = across.step * lanes_;
    const int64_t length = across.count * across.step;
    for (int64_t z = deep_.count, slice = corner; z != 0;
         --z, slice += deep_.step) {
      for (int64_t y = down_.count, row = slice; y != 0;
           --y, row += down_.step) {
        const T* values = plane_ + row * lanes_ + lane;
        for (int64_t at = row; at != row + length;
             at += across.step, values += hop) {
          windows.Meet(windows.Load(values, step), at);
        }
      }
    }
    windows.Store(maxima, positions, step, shift);
  }

  const T* plane_;
  int64_t lanes_;
  // These two spans are measured in pixels from the start of the plane.
  Span deep_;
  Span down_;
  T least_;
};

template <typename T>
T LeastOf(Dtype dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    return -static_cast<T>(__builtin_inf());
  } else {
    return dtype == kCardlessU8 ? 0 : INT64_MIN >> (64 - 8 * SizeOf(dtype));
  }
}

// Pools the output rows [begin, end). If `samples` is present, it has a row of
// random numbers for each plane, and the Axis has `MoveTo(run, row)` to
// position that plane's windows.
template <typename T, typename Axis>
void PoolRows(Run run, Axes<Axis> axes, View<const double> samples, T least,
              Block<const T> input, Block<T> maxima, Block<int64_t> positions,
              int64_t begin, int64_t end) {
  Span* spans[3];
  for (int i = 0; i < 3; ++i) spans[i] = run.Scratch<Span>(axes[i].outputs);
  for (RowCursor at(maxima, begin); at.row < end;) {
    for (int i = 0; i < 3; ++i) {
      if constexpr (requires { &Axis::MoveTo; })
        axes[i].MoveTo(run, samples.row(at.plane));
      for (int64_t j = 0; j < axes[i].outputs; ++j) spans[i][j] = axes[i].At(j);
    }
    const Interior interior(spans[2], maxima.width);
    const int64_t stop =
        samples ? Lesser(end, maxima.RowIndex(at.plane + 1, 0, 0)) : end;
    for (; at.row < stop; at.Advance()) {
      WindowRow<T>(input, at.plane, spans[0][at.z], spans[1][at.y], least)
          .Pool(spans[2], interior, maxima.width, maxima.RowAt(at.row),
                positions.RowAt(at.row));
    }
  }
}

// Returns whether PoolPlanes() is better than PoolRows(). It is if neither the
// channels nor the windows of a row fill a vector, unless a bundle of planes
// would be too large for the cache.
template <typename T, typename Axis>
bool PrefersPlanes(Run run, const Axis& across, Block<const T> input) {
  constexpr int64_t kMostPixels = 1 << 16;
  return input.lanes == 1 && input.planes >= 4 &&
         input.pixels() <= kMostPixels &&
         !WindowRow<T>::FillsVector({Tabulate(run, across), across.outputs});
}

// Transposes each of the bundles [begin, end) of planes, and pools it as one
// image whose channels are last.
template <typename T, typename Axis>
void PoolPlanes(Run run, const Axes<Axis>& axes, T least, Block<const T> input,
                Block<T> maxima, Block<int64_t> positions, int64_t begin,
                int64_t end) {
  constexpr int kLanes = kLanesFor<T>;
  const int64_t inputs = input.pixels();
  const int64_t outputs = maxima.pixels();
  auto* image = run.Scratch<Register<T>>(inputs + kLanes);
  auto* best = run.Scratch<Register<T>>(outputs + kLanes);
  auto* where = run.Scratch<int64_t>(outputs * kLanes);
  for (int64_t first = begin * kLanes; first < end * kLanes; first += kLanes) {
    const int64_t count = Lesser(kLanes, input.planes - first);
    RowBundle<const T>{input.Plane(first), inputs, count}.Load(image, inputs);
    PoolRows(run, axes, nullptr, least,
             input.OnePlane(reinterpret_cast<const T*>(image), kLanes),
             maxima.OnePlane(reinterpret_cast<T*>(best), kLanes),
             positions.OnePlane(where, kLanes), 0,
             maxima.depth * maxima.height);
    RowBundle<T>{maxima.Plane(first), outputs, count}.Store(best, outputs);
    for (int64_t lane = 0; lane < count; ++lane) {
      int64_t* plane = positions.Plane(first + lane);
      for (int64_t i = 0; i < outputs; ++i) plane[i] = where[i * kLanes + lane];
    }
  }
}

// Queues max pooling along `axes`, and returns the maxima and their indices.
template <DtypeSet kTypes = kWideFloats, typename Axis>
std::array<Tensor, 2> PoolMaxima(Call call, const Images& images, Tensor input,
                                 int dims, const Axes<Axis>& axes,
                                 Tensor samples = {}) {
  const Shape sizes = OutputSizes(input, dims, axes);
  const Tensor indices = images.Result(1, kCardlessI64, sizes);
  // The kernel tracks positions in integers as wide as the values, so a plane
  // too large for int32 is pooled in fp64.
  const bool vast =
      input.sizes().From(input.rank() - dims).Product() > INT32_MAX;
  const Dtype type =
      vast && IsFloat(input.dtype()) ? kCardlessF64 : WideType(input.dtype());
  const auto queue = [&](Tensor from, Tensor to) {
    call.Dispatch<kTypes>(type, [&]<typename T>() {
      const auto kernel = [axes, least = LeastOf<T>(input.dtype())](
                              Run run, View<const double> samples,
                              Block<const T> input, Block<T> maxima,
                              Block<int64_t> positions) {
        if constexpr (!requires { &Axis::MoveTo; }) {
          if (PrefersPlanes(run, axes[2], input)) {
            constexpr int kLanes = kLanesFor<T>;
            return run.ForRanges((input.planes + kLanes - 1) / kLanes,
                                 kLanes * (input.pixels() + maxima.pixels()),
                                 [&](int64_t begin, int64_t end) {
                                   PoolPlanes(run, axes, least, input, maxima,
                                              positions, begin, end);
                                 });
          }
        }
        run.ForRanges(maxima.rows(), RowCost(input, maxima),
                      [&](int64_t begin, int64_t end) {
                        PoolRows(run, axes, samples, least, input, maxima,
                                 positions, begin, end);
                      });
      };
      Launch(call, kernel, Reads(samples), Reads(from), Writes(to),
             Writes(images.AsBlock(indices)));
    });
  };
  return {images.Transform(input, sizes, type, queue), indices};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_POOLING_MAXIMA_H_
