#include "core/launch/fusion/row_passes.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/launch/index_space.h"
#include "core/launch/loop.h"
#include "core/launch/reduction.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

// A tile of this many elements stays in L2. One that fit in L1 would be too
// small to pay for setting up each pass.
constexpr int64_t kTileElements = 24576;
constexpr int64_t kLeastRowsPerThread = 2;
constexpr int64_t kLeastFetchedBytes = sim::kMiB;
constexpr size_t kMaxPasses = 16;

const ReductionKernel* AlongRows(const sim::Launch& launch) {
  const auto* reduction =
      dynamic_cast<const ReductionKernel*>(launch.kernel.get());
  return reduction != nullptr && reduction->along_rows() &&
                 reduction->length() > 0
             ? reduction
             : nullptr;
}

}  // namespace

std::optional<RowPasses> RowPasses::Begin(const sim::Launch& first) {
  const ReductionKernel* reduction = AlongRows(first);
  if (reduction == nullptr ||
      reduction->outputs() < kLeastRowsPerThread * first.threads)
    return std::nullopt;
  RowPasses passes(reduction->outputs(), reduction->length());
  if (!passes.Add(first)) return std::nullopt;
  return passes;
}

std::optional<RowPasses::Strip> RowPasses::StripOf(
    const sim::Operand& view) const {
  const int64_t elements = Product(view.sizes);
  if (elements % rows_ != 0) return std::nullopt;
  const std::optional<sim::Operand> rows =
      Reindex(view, {{rows_}, {elements / rows_}});
  const int64_t pitch = rows ? ByteStride(*rows, 0) : 0;
  const Footprint all(view);
  return Strip{all, all.bytes() - (rows_ - 1) * pitch, pitch, IsWritten(view)};
}

bool RowPasses::Add(const sim::Launch& next) {
  sim::Operands views;
  if (const ReductionKernel* reduction = AlongRows(next);
      reduction != nullptr && reduction->outputs() == rows_) {
    views = reduction->Inputs(next);
    views.push_back(reduction->Output(next));
  } else if (dynamic_cast<const Loop*>(next.kernel.get()) != nullptr) {
    views = next.operands;
  }
  if (views.empty() || launches_.size() == kMaxPasses) return false;

  std::vector<Strip> strips = strips_;
  bool shares_rows = launches_.empty();
  for (const sim::Operand& view : views) {
    if (IsCaptured(view)) continue;
    const std::optional<Strip> strip = StripOf(view);
    if (!strip) return false;
    for (const Strip& other : strips) {
      if (!(strip->is_written || other.is_written) ||
          !strip->all.Overlaps(other.all))
        continue;
      // What the two operands touch in one row must not overlap what they touch
      // in any other row.
      const int64_t both = std::max(strip->all.begin + strip->row_bytes,
                                    other.all.begin + other.row_bytes) -
                           std::min(strip->all.begin, other.all.begin);
      if (strip->pitch != other.pitch || both > strip->pitch) return false;
      shares_rows = true;
    }
    strips.push_back(*strip);
  }
  if (!shares_rows) return false;
  strips_ = std::move(strips);
  launches_.push_back(&next);
  return true;
}

// Runs all passes over one thread's rows, a tile of rows at a time.
class RowPasses::Sweep {
 public:
  explicit Sweep(const RowPasses& passes) : p_(passes) {
    for (const sim::Launch* launch : p_.launches_) {
      reductions_.push_back(AlongRows(*launch));
      if (reductions_.back() != nullptr || PerRow(*launch) == p_.length_)
        ++long_passes_;
    }
    for (const Strip& strip : p_.strips_) {
      const auto is_same = [&](const Fetched& other) {
        return other.begin == strip.all.begin;
      };
      if (strip.pitch >= kCacheLine && strip.pitch <= 2 * strip.row_bytes &&
          strip.all.bytes() >= kLeastFetchedBytes &&
          std::ranges::none_of(fetched_, is_same)) {
        fetched_.push_back(
            {strip.all.begin, strip.pitch, strip.pitch / long_passes_});
      }
    }
  }

  void RunTile(int64_t begin, int64_t end) {
    for (Fetched& strip : fetched_)
      strip.next = strip.due = strip.begin + end * strip.pitch;
    for (size_t pass = 0; pass < reductions_.size(); ++pass) {
      const sim::Launch& launch = *p_.launches_[pass];
      if (reductions_[pass] != nullptr) {
        reductions_[pass]->RunOutputs(
            launch, begin, end, [&](int64_t elements) { Fetch(elements); });
      } else {
        Map(launch, begin, end);
      }
    }
  }

 private:
  struct Fetched {
    intptr_t begin;
    int64_t pitch;
    int64_t share;  // The bytes of a row that each pass prefetches.
    intptr_t next;
    intptr_t due;
  };

  int64_t PerRow(const sim::Launch& map) const {
    return Product(map.operands.back().sizes) / p_.rows_;
  }

  // Without prefetching, the first pass would wait for memory while the others
  // compute. So every pass prefetches its share of the next tile, a few lines
  // with each row.
  void Fetch(int64_t elements) {
    for (Fetched& strip : fetched_) {
      intptr_t next = strip.next;
      for (strip.due += elements * strip.share / p_.length_; next < strip.due;
           next += kCacheLine) {
        __builtin_prefetch(std::bit_cast<const void*>(next), 0, 2);
      }
      strip.next = next;
    }
  }

  void Map(const sim::Launch& launch, int64_t begin, int64_t end) {
    const auto& loop = static_cast<const Loop&>(*launch.kernel);
    const int64_t per_row = PerRow(launch);
    const int64_t step = sim::CeilDiv(Loop::kElementsPerCall, per_row);
    for (int64_t row = begin; row < end; row += step) {
      const int64_t stop = std::min(end, row + step);
      if (per_row == p_.length_) Fetch((stop - row) * per_row);
      loop.RunRange(launch, row * per_row, stop * per_row);
    }
  }

  const RowPasses& p_;
  absl::InlinedVector<const ReductionKernel*, kMaxPasses>
      reductions_;  // The entry of a map is null.
  int64_t long_passes_ = 0;

  absl::InlinedVector<Fetched, 4> fetched_;
};

void RowPasses::Run(sim::ThreadPool& pool) const {
  const int64_t tile = std::max<int64_t>(kTileElements / length_, 1);
  ForRanges(*launches_[0], pool, rows_, length_,
            [&](int64_t begin, int64_t end) {
              Sweep sweep(*this);
              for (; begin < end; begin += tile)
                sweep.RunTile(begin, std::min(end, begin + tile));
            });
}

}  // namespace cardless::launch
