#include "core/launch/index_space.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "sim/bytes.h"

namespace cardless::launch {

void Coalesce(std::span<sim::Operand> operands) {
  const sim::Dims sizes = operands.front().sizes;
  const auto is_inside = [&](size_t a, size_t b) {
    for (const sim::Operand& operand : operands) {
      const sim::Dims& strides = operand.strides;
      if (strides[a] != 0 && strides[b] != 0 && strides[a] != strides[b]) {
        return strides[a] < strides[b];
      }
    }
    return false;
  };
  // This is an insertion sort, because broadcast dimensions keep `is_inside`
  // from being the strict weak order that std::sort needs.
  absl::InlinedVector<size_t, 8> order;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    if (sizes[dim] == 1) continue;
    auto* place = order.end();
    while (place != order.begin() && is_inside(dim, place[-1])) --place;
    order.insert(place, dim);
  }

  sim::Dims merged_sizes;
  absl::InlinedVector<size_t, 8> kept;
  for (const size_t dim : order) {
    const auto continues = [&](const sim::Operand& operand) {
      return operand.strides[dim] ==
             operand.strides[kept.back()] * merged_sizes.back();
    };
    if (!kept.empty() && std::ranges::all_of(operands, continues)) {
      merged_sizes.back() *= sizes[dim];
    } else {
      kept.push_back(dim);
      merged_sizes.push_back(sizes[dim]);
    }
  }
  for (sim::Operand& operand : operands) {
    sim::Dims strides;
    for (const size_t dim : kept) strides.push_back(operand.strides[dim]);
    operand.sizes = merged_sizes;
    operand.strides = std::move(strides);
  }
}

std::optional<sim::Operand> Reindex(const sim::Operand& operand,
                                    const Space& space) {
  sim::Operand view = operand;
  view.sizes = space.sizes;
  view.strides.assign(space.sizes.size(), 0);
  if (operand.access == sim::Access::kCaptured) return view;
  for (size_t i = 0; i < space.sizes.size(); ++i) {
    if (space.sizes[i] == 1) continue;
    const int64_t step = space.steps[i];
    size_t dim = 0;
    int64_t inside = 1;
    while (dim < operand.sizes.size() && inside * operand.sizes[dim] <= step)
      inside *= operand.sizes[dim++];
    if (dim == operand.sizes.size() || step % inside != 0 ||
        inside * operand.sizes[dim] % (step * space.sizes[i]) != 0) {
      return std::nullopt;
    }
    view.strides[i] = operand.strides[dim] * (step / inside);
  }
  return view;
}

void ForRanges(const sim::Launch& launch, sim::ThreadPool& pool, int64_t count,
               int64_t cost,
               absl::FunctionRef<void(int64_t begin, int64_t end)> body) {
  // Less work than this is not worth handing to another thread.
  constexpr int64_t kGrain = 16384;
  // Each thread gets several ranges, so that the others can take them over if
  // it loses its core for a while.
  constexpr int64_t kRangesPerThread = 4;
  if (count == 0) return;
  if (cost == 1 && count < kGrain) return body(0, count);
  const int64_t shortest = sim::CeilDiv(kGrain, std::max<int64_t>(cost, 1));
  if (launch.threads == 1 || count < 2 * shortest) return body(0, count);

  int64_t length = std::max(
      shortest, sim::CeilDiv(count, launch.threads * kRangesPerThread));
  // A range of single elements then starts at a whole vector.
  if (length >= kGrain) length = sim::RoundUp(length, kCardlessVectorBytes);
  pool.ParallelFor(launch.threads, sim::CeilDiv(count, length), [&](int64_t i) {
    body(i * length, std::min(count, (i + 1) * length));
  });
}

}  // namespace cardless::launch
