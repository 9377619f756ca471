// Separable linear operators on images, such as interpolation and average
// pooling. Blend() sums the inputs of each output. Spread() is its transpose,
// and so computes the gradient. taps.h says what they need of an Axis.

#ifndef CARDLESS_OPS_LIB_RESAMPLING_BLEND_H_
#define CARDLESS_OPS_LIB_RESAMPLING_BLEND_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "ops/lib/common/tiles.h"
#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"
#include "ops/lib/resampling/taps.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The kernel of Blend() and Spread(). Along depth and height it combines whole
// rows. Along the width it vectorizes over the lanes of a pixel if it has many,
// and otherwise over a bundle of rows.
template <typename T>
class Blender {
 public:
  using Lane = LaneOf<T>;

  Blender(const Axes<Taps<Lane>>& taps, Block<const T> input, Block<T> output)
      : deep_(taps[0]),
        down_(taps[1]),
        across_(taps[2]),
        input_(input),
        output_(output),
        bundle_(output.lanes >= std::min(kLanes, 8) ? 1 : kLanes),
        ahead_(output.width > kSegment ? 0
                                       : bundle_ * input.rows() /
                                             output.rows() * input.row_size()) {
  }

  void Blend(Run run) const {
    const int64_t bundles = (output_.rows() + bundle_ - 1) / bundle_;
    const int64_t segments = (output_.width + kSegment - 1) / kSegment;
    const int64_t cost = bundle_ * RowCost(input_, output_) / segments;
    run.ForRanges(segments * bundles, cost, [&](int64_t begin, int64_t end) {
      const Segment* cuts = Cut(run, segments);
      int64_t longest = 0;
      for (int64_t i = 0; i < segments; ++i)
        longest = std::max(longest, cuts[i].length);
      const Workspace space = {
          run.Scratch<Term>(deep_.most() * down_.most()),
          run.Scratch<Vector>((longest / kLanes + 1) * bundle_),
          run.Scratch<Vector>(bundle_ == 1 ? 0 : kSegment * output_.lanes)};
      RowCursor first(output_, begin / segments * bundle_);
      for (int64_t i = begin, segment = begin % segments; i < end; ++i) {
        RowCursor at = first;
        if (bundle_ == 1) {
          BlendPixels(space, cuts[segment], at);
        } else if (output_.lanes == 1) {
          BlendBundle(space, cuts[segment],
                      std::integral_constant<int64_t, 1>(), at);
        } else {
          BlendBundle(space, cuts[segment], output_.lanes, at);
        }
        if (++segment < segments) continue;
        segment = 0;
        first = at;
      }
    });
  }

 private:
  using Vector = RegisterFor<T>;
  static constexpr int kLanes = kLanesFor<T>;
  // Long rows are cut into segments of this many pixels, which fit in the
  // cache.
  static constexpr int64_t kSegment = 128;

  // The output pixels [begin, end) of a row need `length` input elements, from
  // the one at `offset` on.
  struct Segment {
    int64_t begin;
    int64_t end;
    int64_t offset;
    int64_t length;
  };

  struct Term {
    const T* row;
    Lane weight;
  };

  struct Workspace {
    Term* terms;
    Vector* sums;
    // The results of a bundle, before they are transposed.
    Vector* columns;
  };

  const Segment* Cut(Run run, int64_t count) const {
    auto* segments = run.Scratch<Segment>(count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t end = Lesser((i + 1) * kSegment, output_.width);
      int64_t low = input_.width;
      int64_t high = 0;
      for (int64_t x = i * kSegment; x < end; ++x) {
        const Terms<Lane> terms = across_[x];
        if (terms.count == 0) continue;
        low = Lesser(low, terms.sources[0]);
        high = std::max(high, terms.sources[terms.count - 1] + 1);
      }
      low = Lesser(low, high);
      segments[i] = {i * kSegment, end, low * input_.lanes,
                     (high - low) * input_.lanes};
    }
    return segments;
  }

  // Sums the input rows of the output row `at` into every `step`th vector of
  // `sums`, and advances `at`.
  [[gnu::always_inline]] void SumRows(Term* terms, const Segment& segment,
                                      RowCursor& at, Vector* sums,
                                      int64_t step) const {
    const Terms<Lane> deep = deep_[at.z];
    const Terms<Lane> down = down_[at.y];
    const int64_t ahead = ahead_;
    Term* end = terms;
    for (int64_t z = 0; z < deep.count; ++z) {
      const T* slice =
          input_.RowAt(input_.RowIndex(at.plane, deep.sources[z], 0));
      for (int64_t y = 0; y < down.count; ++y) {
        *end++ = {slice + down.sources[y] * input_.row_size() + segment.offset,
                  deep.weights[z] * down.weights[y]};
      }
    }
    ForEachVector<kLanes>(segment.length, [&](int64_t i, auto... count) {
      Vector sum = {};
      for (const Term* term = terms; term != end; ++term) {
        __builtin_prefetch(term->row + i + ahead);
        sum += term->weight * LoadLanes(term->row + i, count...);
      }
      *sums = sum;
      sums += step;
    });
    at.Advance();
  }

  static Vector Sum(const Terms<Lane>& terms, auto load) {
    Vector sum = {};
    for (int64_t i = 0; i < terms.count; ++i)
      sum += terms.weights[i] * load(terms.sources[i]);
    return sum;
  }

  void BlendPixels(Workspace space, Segment segment, RowCursor& at) const {
    const int64_t lanes = output_.lanes;
    T* const row = output_.RowAt(at.row);
    SumRows(space.terms, segment, at, space.sums, 1);
    const auto* sums = reinterpret_cast<const Lane*>(space.sums);
    for (int64_t x = segment.begin; x < segment.end; ++x) {
      const Terms<Lane> terms = across_[x];
      CoverWithVectors<kLanes>(lanes, [&](int64_t lane, auto... count) {
        const Vector sum = Sum(terms, [&](int64_t source) {
          return LoadLanes(sums + (source * lanes + lane - segment.offset),
                           count...);
        });
        StoreLanes(row + x * lanes + lane, sum, count...);
      });
    }
  }

  void BlendBundle(Workspace space, Segment segment, auto lanes,
                   RowCursor& at) const {
    const RowBundle<T> bundle = {output_.RowAt(at.row) + segment.begin * lanes,
                                 output_.row_size(),
                                 Lesser(kLanes, output_.rows() - at.row)};
    for (int64_t r = 0; r < bundle.rows; ++r)
      SumRows(space.terms, segment, at, space.sums + r, kLanes);
    for (int64_t i = 0; i < segment.length; i += kLanes) {
      Vector* const tile = space.sums + i;
      for (int64_t r = bundle.rows; r < kLanes; ++r) tile[r] = Vector{};
      TransposeTile(tile, tile);
    }

    Vector* column = space.columns;
    for (int64_t x = segment.begin; x < segment.end; ++x) {
      const Terms<Lane> terms = across_[x];
      for (int64_t lane = 0; lane < lanes; ++lane) {
        *column++ = Sum(terms, [&](int64_t source) {
          return space.sums[source * lanes + lane - segment.offset];
        });
      }
    }
    bundle.Store(space.columns, column - space.columns);
  }

  const Taps<Lane>& deep_;
  const Taps<Lane>& down_;
  const Taps<Lane>& across_;
  Block<const T> input_;
  Block<T> output_;
  // The number of rows that are computed together.
  int64_t bundle_;
  // The input is read in bursts, which the CPU's own prefetching does not keep
  // up with. The next bundle's input lies about this many elements further on.
  int64_t ahead_;
};

// Queues the operator, or its transpose, from the block `from` to the block
// `to`, which must not be empty. images.h defines blocks.
template <DtypeSet kTypes = kFloats, typename Axis>
void Blend(Call call, const Axes<Axis>& axes, Tensor from, Tensor to,
           bool transposes = false) {
  call.Dispatch<kTypes>(from.dtype(), [&]<typename T>() {
    const auto kernel = [=](Run run, Block<const T> from, Block<T> to) {
      using Table = Taps<LaneOf<T>>;
      const Axes<Table> taps = {Table(run, axes[0], transposes),
                                Table(run, axes[1], transposes),
                                Table(run, axes[2], transposes)};
      Blender<T>(taps, from, to).Blend(run);
    };
    Launch(call, kernel, Reads(from), Writes(to));
  });
}

template <DtypeSet kTypes = kFloats, typename Axis>
void Spread(Call call, const Axes<Axis>& axes, Tensor grad, Tensor result) {
  Blend<kTypes>(call, axes, grad, result, /*transposes=*/true);
}

// Returns the gradient with respect to an input of the shape `sizes`.
template <typename Axis>
Tensor SpreadGradient(Call call, const Images& images, const Axes<Axis>& axes,
                      Tensor grad, const Shape& sizes) {
  call.CheckDtype(kFloats, grad.dtype());
  return images.Transform(
      grad, sizes, grad.dtype(),
      [&](Tensor from, Tensor to) { Spread(call, axes, from, to); });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_RESAMPLING_BLEND_H_
