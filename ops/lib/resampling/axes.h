// Describes a separable image operator one axis at a time.
//
// An Axis is a struct with a number of `outputs` and a method
// `Span At(output)`, which returns the inputs of that output. A
// default-constructed Axis maps one input to one output, and stands in for the
// dimensions that an image lacks.

#ifndef CARDLESS_OPS_LIB_RESAMPLING_AXES_H_
#define CARDLESS_OPS_LIB_RESAMPLING_AXES_H_

#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

constexpr int64_t Lesser(int64_t a, int64_t b) { return a < b ? a : b; }

// Unlike std::clamp, this returns `low` for a NaN.
template <typename T>
constexpr T Clamp(T value, T low, T high) {
  return value > low ? (value < high ? value : high) : low;
}

// A sequence of evenly spaced positions along an axis.
struct Span {
  int64_t operator[](int64_t i) const { return first + i * step; }
  int64_t end() const { return (*this)[count]; }

  int64_t first;
  int64_t count = 1;
  int64_t step = 1;
};

// The axes for depth, height and width, in that order.
template <typename Axis>
using Axes = std::array<Axis, 3>;

// Builds the axes of an image with `dims` dimensions. `make(i)` returns the
// axis of dimension i.
template <typename Make>
auto MakeAxes(int dims, Make make) {
  Axes<decltype(make(0))> axes;
  for (int i = 0; i < dims; ++i) axes[3 - dims + i] = make(i);
  return axes;
}

template <typename Axis>
Shape OutputSizes(Layout input, int dims, const Axes<Axis>& axes) {
  Shape sizes = input.sizes();
  for (int i = 1; i <= dims; ++i) sizes[-i] = axes[3 - i].outputs;
  return sizes;
}

// Returns the span of every output, in scratch memory.
template <typename Axis>
const Span* Tabulate(Run run, const Axis& axis) {
  Span* spans = run.Scratch<Span>(axis.outputs);
  for (int64_t i = 0; i < axis.outputs; ++i) spans[i] = axis.At(i);
  return spans;
}

// The range of outputs around the middle whose spans are equally long and
// evenly spaced. It usually covers all but the borders, and can be computed in
// bulk.
struct Interior {
  Interior(const Span* spans, int64_t count) : begin(count / 2), end(begin) {
    if (count < 2) return;
    spacing = spans[begin].first - spans[begin - 1].first;
    const auto follows = [&](int64_t i) {
      return spans[i].count == spans[i - 1].count &&
             spans[i].first == spans[i - 1].first + spacing;
    };
    ++end;
    while (begin > 0 && follows(begin)) --begin;
    while (end < count && follows(end)) ++end;
  }

  int64_t begin;
  int64_t end;
  int64_t spacing = 0;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_RESAMPLING_AXES_H_
