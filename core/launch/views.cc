#include "core/launch/views.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>

#include "absl/container/inlined_vector.h"
#include "core/launch/footprint.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

// The multiples of `step`, from 0 to `step * most`. The offsets of a view's
// bytes are the sums of one from each of its axes.
struct Axis {
  bool operator==(const Axis&) const = default;

  int64_t step;
  int64_t most;
};
using Axes = absl::InlinedVector<Axis, 8>;

// Gives fewer axes that have the same sums, by ascending step. The first has a
// step of 1.
Axes AxesOf(std::initializer_list<const sim::Operand*> views) {
  Axes axes;
  for (const sim::Operand* view : views) {
    axes.push_back({1, view->element_bytes - 1});
    for (size_t dim = 0; dim < view->sizes.size(); ++dim) {
      if (view->strides[dim] != 0 && view->sizes[dim] > 1) {
        axes.push_back(
            {view->strides[dim] * view->element_bytes, view->sizes[dim] - 1});
      }
    }
  }
  std::ranges::sort(axes, {}, &Axis::step);
  Axes joined = {{1, 0}};
  for (const Axis& axis : axes) {
    Axis& last = joined.back();
    const int64_t ratio = axis.step / last.step;
    if (axis.step % last.step == 0 && ratio <= last.most + 1) {
      last.most += ratio * axis.most;
    } else {
      joined.push_back(axis);
    }
  }
  return joined;
}

bool HasSum(std::span<const Axis> axes, int64_t sum, int64_t& budget) {
  if (axes.size() == 1) return sum <= axes[0].most;
  const Axis& top = axes.back();
  const auto rest = axes.first(axes.size() - 1);
  int64_t reach = 0;
  for (const Axis& axis : rest) reach += axis.step * axis.most;
  // If the steps above the first cannot come near enough, nothing can.
  int64_t divisor = 0;
  for (const Axis& axis : axes.subspan(1))
    divisor = std::gcd(divisor, axis.step);
  if (sum % divisor > axes[0].most) return false;

  const int64_t last = std::min(top.most, sum / top.step);
  for (int64_t i = sim::CeilDiv(std::max<int64_t>(sum - reach, 0), top.step);
       i <= last && --budget > 0; ++i) {
    if (HasSum(rest, sum - i * top.step, budget)) return true;
  }
  return false;
}

void Walk(std::span<const Axis> axes, int64_t offset,
          absl::FunctionRef<void(int64_t, int64_t)> visit) {
  if (axes.size() == 1) return visit(offset, axes[0].most + 1);
  for (int64_t i = 0; i <= axes.back().most; ++i)
    Walk(axes.first(axes.size() - 1), offset + i * axes.back().step, visit);
}

}  // namespace

// The search counts up from the first byte of `a`, and down from the last of
// `b`.
bool Intersect(const sim::Operand& a, const sim::Operand& b) {
  const Footprint first(a);
  const Footprint second(b);
  int64_t budget = 1 << 20;
  return first.Overlaps(second) &&
         HasSum(AxesOf({&a, &b}), second.end - 1 - first.begin, budget);
}

bool Covers(const sim::Operand& outer, const sim::Operand& inner) {
  const Footprint whole(outer);
  const Footprint part(inner);
  if (IsSolid(outer)) return whole.begin <= part.begin && part.end <= whole.end;
  return whole.begin == part.begin && AxesOf({&outer}) == AxesOf({&inner});
}

void ForEachRun(const sim::Operand& view,
                absl::FunctionRef<void(int64_t, int64_t)> visit) {
  if (Footprint(view).bytes() > 0) Walk(AxesOf({&view}), 0, visit);
}

void ForEachOverlap(
    std::span<const sim::AddressRange> ranges, const sim::Operand& view,
    absl::FunctionRef<void(int64_t offset, int64_t bytes)> visit) {
  const Footprint whole(view);
  for (auto range =
           std::ranges::upper_bound(ranges, static_cast<uintptr_t>(whole.begin),
                                    {}, &sim::AddressRange::end);
       range != ranges.end(); ++range) {
    const intptr_t begin =
        std::max(static_cast<intptr_t>(range->begin), whole.begin);
    const intptr_t end = std::min(static_cast<intptr_t>(range->end), whole.end);
    if (begin >= end) return;
    visit(begin - whole.begin, end - begin);
  }
}

bool IsSolid(const sim::Operand& view) { return AxesOf({&view}).size() == 1; }

}  // namespace cardless::launch
