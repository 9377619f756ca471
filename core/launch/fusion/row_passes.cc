#include "core/launch/fusion/row_passes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/launch/index_space.h"
#include "core/launch/loop.h"
#include "core/launch/reduction.h"

namespace cardless::launch {
namespace {

// The elements that stay in L1 from one pass to the next, or else in L2.
constexpr int64_t kTileElements = 4096;
// Fewer rows at a time would not repay each pass's setting up.
constexpr int64_t kLeastTileRows = 16;
constexpr int64_t kMostTileElements = 32768;
constexpr int64_t kLeastRowsPerThread = 2;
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
    views = reduction->Inputs();
    views.push_back(reduction->output());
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
      // Each row's share of the two has to be apart from every other row's.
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

void RowPasses::Run(sim::ThreadPool& pool) const {
  const int64_t tile =
      std::clamp<int64_t>(kMostTileElements / length_, 1,
                          std::max(kLeastTileRows, kTileElements / length_));
  std::vector<const ReductionKernel*> reductions;
  for (const sim::Launch* launch : launches_)
    reductions.push_back(AlongRows(*launch));

  const auto run_pass = [&](size_t pass, int64_t begin, int64_t end) {
    const sim::Launch& launch = *launches_[pass];
    if (reductions[pass] != nullptr)
      return reductions[pass]->RunOutputs(launch, begin, end);
    const sim::Dims& sizes = launch.operands.back().sizes;
    const int64_t per_row = Product(sizes) / rows_;
    ForEachBlock(launch.operands, sizes, begin * per_row, end * per_row,
                 [&](const Cursor* cursors, int64_t rows, int64_t columns) {
                   static_cast<const Loop&>(*launch.kernel)
                       .Apply(cursors, rows, columns);
                 });
  };
  ForRanges(*launches_[0], pool, rows_, length_,
            [&](int64_t begin, int64_t end) {
              for (; begin < end; begin += tile) {
                for (size_t pass = 0; pass < launches_.size(); ++pass)
                  run_pass(pass, begin, std::min(end, begin + tile));
              }
            });
}

}  // namespace cardless::launch
