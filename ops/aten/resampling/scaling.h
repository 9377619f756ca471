// The Axis types of the upsampling operators, which map each output pixel to
// its input pixels.

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_SCALING_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_SCALING_H_

#include <cstdint>
#include <optional>

#include "ops/aten/resampling/filters.h"  // IWYU pragma: export
#include "ops/lib/resampling/axes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// An optional scale factor, which overrides the ratio of output size to input
// size.
using Scale = std::optional<double>;

// Maps the output coordinates of one axis to input coordinates.
struct Scaling {
  Scaling() = default;
  Scaling(int64_t inputs, int64_t outputs, bool align_corners, Scale scale,
          Dtype dtype)
      : inputs(inputs),
        outputs(outputs),
        align_corners(align_corners),
        dtype(dtype) {
    const auto ratio = [](int64_t a, int64_t b) {
      return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
    };
    const double factor = scale.value_or(0);
    spacing = Round(align_corners ? ratio(inputs - 1, outputs - 1)
                    : factor > 0  ? 1 / factor
                                  : ratio(inputs, outputs));
  }

  // Rounds a position to the precision that the CPU uses. With more precision,
  // the results for a large image would drift from the CPU's.
  double Round(double position) const {
    return IsFloat(dtype) && dtype != kCardlessF64
               ? static_cast<float>(position)
               : position;
  }

  // Returns the input coordinate of the point that lies `offset` into an output
  // pixel.
  double Project(int64_t output, double offset) const {
    return (static_cast<double>(output) + offset) * spacing;
  }

  // Rounds `position` down, and clamps it to [least, most].
  static int64_t Floor(double position, int64_t least, int64_t most) {
    return static_cast<int64_t>(Clamp(__builtin_floor(position),
                                      static_cast<double>(least),
                                      static_cast<double>(most)));
  }

  int64_t inputs = 1;
  int64_t outputs = 1;
  bool align_corners = false;
  Dtype dtype = kCardlessF32;
  double spacing = 1;
};

// Mode "nearest" takes the input pixel under the start of each output pixel.
struct Nearest : Scaling {
  Span At(int64_t output) const {
    // The scale factor is ignored if the size stays the same or doubles.
    if (outputs == inputs) return {output};
    if (outputs == 2 * inputs) return {output / 2};
    return {Floor(Round(Project(output, 0)), 0, inputs - 1)};
  }
};

// Mode "nearest-exact" takes the input pixel under the center of each output
// pixel.
struct NearestExact : Scaling {
  Span At(int64_t output) const {
    return {Floor(Round(Project(output, 0.5)), 0, inputs - 1)};
  }
};

// Interpolates with `Filter` at each output. The border pixels are replicated
// outside the image.
template <typename Filter>
struct Interpolating : Scaling {
  static constexpr int kRadius = Filter::kRadius;

  // As on the CPU, bicubic interpolation applies its scale factor even if the
  // size stays the same.
  bool IsIdentity() const {
    return inputs == outputs && (kRadius == 1 || spacing == 1);
  }
  int64_t MostInputs() const { return 2 * kRadius; }

  Span WeighOne(int64_t output, double* weights) const {
    const double centre =
        Round(align_corners ? Project(output, 0) : Project(output, 0.5) - 0.5);
    const int64_t base = Floor(centre, kRadius == 1 ? 0 : -1, inputs - 1);
    const double fraction = Clamp(centre - static_cast<double>(base), 0.0, 1.0);
    const auto source = [&](int tap) {
      return Clamp<int64_t>(base + tap, 0, inputs - 1);
    };
    const int64_t first = source(1 - kRadius);
    for (int tap = 1 - kRadius; tap <= kRadius; ++tap) {
      const int64_t at = source(tap) - first;
      weights[at] += Filter::Weight(__builtin_fabs(tap - fraction));
    }
    return {first, source(kRadius) - first + 1};
  }
};

// Interpolates with antialiasing. When downsampling, `Filter` is stretched to
// the size of an output pixel. The weights inside the image are normalized.
template <typename Filter>
struct Antialiasing : Scaling {
  bool IsIdentity() const { return inputs == outputs; }
  double Stretch() const { return spacing > 1 ? spacing : 1; }
  double Radius() const { return Round(Filter::kRadius * Stretch()); }
  int64_t MostInputs() const { return Floor(2 * Radius() + 2, 1, inputs); }

  Span WeighOne(int64_t output, double* weights) const {
    const double centre = Round(Project(output, 0.5));
    const int64_t first = Floor(Round(centre - Radius()) + 0.5, 0, inputs);
    const int64_t count = Floor(Round(centre + Radius()) + 0.5, first,
                                Lesser(first + MostInputs(), inputs)) -
                          first;
    double total = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double distance =
          __builtin_fabs(static_cast<double>(first + i) + 0.5 - centre) /
          Stretch();
      if (distance < Filter::kRadius)
        total += weights[i] = Filter::Weight(distance);
    }
    for (int64_t i = 0; i < count && total != 0; ++i) weights[i] /= total;
    return {first, count};
  }
};

// Rounds the weights as the CPU does for uint8 images: to fixed point, with as
// many fractional bits as fit in an int16.
inline void RoundToFixedPoint(double* weights, int64_t count) {
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    largest = __builtin_fmax(largest, weights[i]);
  }
  double one = 1 << 22;
  while (one > 1 && largest * one + 0.5 >= 1 << 15) one /= 2;
  for (int64_t i = 0; i < count; ++i)
    weights[i] = __builtin_round(weights[i] * one) / one;
}

// Turns Interpolating or Antialiasing into a weighted Axis for Blend().
template <typename Method>
struct Weighted : Method {
  int64_t Reach() const { return this->IsIdentity() ? 1 : this->MostInputs(); }

  [[gnu::noinline]] void Weigh(Span* spans, double* weights) const {
    const int64_t reach = Reach();
    for (int64_t i = 0; i < this->outputs; ++i) {
      if (this->IsIdentity()) {
        spans[i] = {i};
        weights[i] = 1;
      } else {
        spans[i] = this->WeighOne(i, weights + i * reach);
      }
    }
    if (this->dtype == kCardlessU8)
      RoundToFixedPoint(weights, this->outputs * reach);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RESAMPLING_SCALING_H_
