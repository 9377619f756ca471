// A 3x3 convolution of stride 1 in a quarter of the multiplications. Tiles of
// the image and the filters are transformed to 36 points each; at each point
// the tiles are multiplied by the filters as matrices; and the sums are
// transformed back. Channels run along the vectors throughout, so that a small
// image wastes no lanes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/index_space.h"
#include "core/launch/matrix/contraction.h"
#include "core/launch/matrix/microkernels.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"
#include "sim/thread_pool.h"

namespace cardless::launch {
namespace {

using jit::Prefetch;
using sim::CeilDiv;
using sim::RoundUp;

constexpr int64_t kPoints = int64_t{kWinogradSpan} * kWinogradSpan;
constexpr int64_t kTaps = int64_t{kWinogradTaps} * kWinogradTaps;
constexpr int64_t kLineFloats = 16;
// Below these the transforms, or reading four times the weights, cost more than
// the products save.
constexpr int64_t kLeastChannels = 32;
constexpr int64_t kLeastTiles = 12;
// A task reads all its filters for this many tiles: few, so that those stay in
// L2, unless the filters have to come from memory.
constexpr int64_t kTaskTiles = 24;
constexpr int64_t kCachedFilterBytes = 4 * sim::kMiB;
constexpr int64_t kFiltersAtOnce = 32;
constexpr int64_t kChannelsAtOnce = 64;
constexpr double kGrain = 1 << 20;

// The dimensions of a convolution's B, which are views of its padded input.
enum Dim : uint8_t { kSample, kGroup, kChannel, kTapY, kTapX, kY, kX, kDims };

float* TakeFloats(int64_t count) {
  return reinterpret_cast<float*>(Scratch::Take(count * SizeOf(kCardlessF32)));
}

Panels Floats(float* data, int64_t pitch) {
  return Panels::Dense(reinterpret_cast<std::byte*>(data), kCardlessF32, pitch);
}

Axis OneDim(int64_t size, int64_t stride) { return {{&size, 1}, {&stride, 1}}; }

class WinogradKernel : public ContractionKernel {
 public:
  WinogradKernel(Compiler& compiler, ContractionRanks ranks,
                 const sim::Operands& operands)
      : ContractionKernel(compiler, Contraction(ranks, operands)),
        channels_(operands[kB].sizes[kChannel]),
        height_(operands[kB].sizes[kY]),
        width_(operands[kB].sizes[kX]),
        across_(CeilDiv(width_, kWinogradTile)),
        down_(CeilDiv(height_, kWinogradTile)),
        panel_(jit::GemmPanelBytes(compiler.isa()) / SizeOf(kCardlessF32)),
        pitch_(RoundUp(channels_, kLineFloats)),
        x_axis_(OneDim(width_ + kWinogradTaps - 1, operands[kB].strides[kX])),
        channel_axis_(OneDim(channels_, operands[kB].strides[kChannel])) {}

  absl::Status Compile(std::string_view op) {
    return microkernels_.Compile(compiler_, {kCardlessF32, kCardlessF32},
                                 {1, jit::kGemmRows}, of_.rows(), op);
  }

 private:
  // Some bands, which are rows of tiles, transformed: [point][tile][channel].
  struct Task {
    const Job& job;
    Range bands;
    float* points;
    int64_t point_stride;
    const float* all_filters;  // Null if each task transforms its own.
  };

  // Transformed filters are [panel][point][channel][filter of the panel].
  int64_t panel_floats() const { return kPoints * channels_ * panel_; }

  void Compute(const Job& job) const override {
    const int threads = Threads(job, kGrain);
    const int64_t panels = CeilDiv(of_.rows(), panel_);
    const auto pack = [&](std::byte* to) {
      job.pool.ParallelFor(threads, panels, [&](int64_t i) {
        TransformFilters(job, reinterpret_cast<float*>(to) + i * panel_floats(),
                         i * panel_);
      });
    };
    const int64_t filter_bytes = panels * panel_floats() * SizeOf(kCardlessF32);
    const auto cached = Cached(job, of_.a, {WeightCache::Format::kWinograd},
                               filter_bytes, pack);

    const int64_t bands = of_.c.batch.size() * down_;
    const int64_t tiles =
        filter_bytes > kCachedFilterBytes ? 2 * kTaskTiles : kTaskTiles;
    int64_t band_parts = std::clamp<int64_t>(bands * across_ / tiles, 1, bands);
    if (band_parts > threads) band_parts -= band_parts % threads;
    // Tasks that share their bands each transform them.
    const int64_t filter_parts = std::min(panels, CeilDiv(threads, band_parts));

    const Scratch scratch;
    const std::byte* filters = cached.get();
    if (filters == nullptr && band_parts > 1) {
      std::byte* shared = Scratch::Take(filter_bytes);
      pack(shared);
      filters = shared;
    }
    job.pool.ParallelFor(threads, band_parts * filter_parts, [&](int64_t i) {
      RunTask(job, Part(bands, 1, band_parts, i / filter_parts),
              Part(of_.rows(), panel_, filter_parts, i % filter_parts),
              reinterpret_cast<const float*>(filters));
    });
  }

  void RunTask(const Job& job, Range bands, Range filters,
               const float* all_filters) const {
    const Scratch scratch;
    // An odd number of lines, so that the points fall into different sets.
    const int64_t point_stride = bands.count * across_ * pitch_ | kLineFloats;
    const Task task = {job, bands, TakeFloats(kPoints * point_stride),
                       point_stride, all_filters};
    for (int64_t band = 0; band < bands.count; ++band) {
      for (int64_t at = 0; at < channels_; at += kChannelsAtOnce) {
        TransformBand(task, band,
                      {at, std::min(kChannelsAtOnce, channels_ - at)});
      }
    }
    const int64_t step = std::max(kFiltersAtOnce, panel_);
    for (int64_t at = filters.begin; at < filters.end(); at += step)
      Multiply(task, {at, std::min(step, filters.end() - at)});
  }

  void TransformFilters(const Job& job, float* to, int64_t first) const {
    const Scratch scratch;
    const Range filters = {first, std::min(panel_, of_.rows() - first)};
    float* taps = TakeFloats(of_.depth() * panel_);
    if (filters.count < panel_) std::fill_n(taps, of_.depth() * panel_, 0);
    of_.a.Get(job.launch, 0)
        .Transposed()
        .Gather(native_, {0, of_.depth()}, filters, Floats(taps, panel_));
    const int64_t point_stride = channels_ * panel_;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      native_.winograd_weights(
          {to + channel * panel_, kWinogradSpan * point_stride, point_stride},
          {taps + channel * kTaps * panel_, kWinogradTaps * panel_, panel_},
          panel_);
    }
  }

  // `band` counts within the task.
  void TransformBand(const Task& task, int64_t band, Range channels) const {
    const Scratch scratch;
    const sim::Operand& image = task.job.launch.operands[kB];
    const int64_t sample = (task.bands.begin + band) / down_;
    const int64_t top = (task.bands.begin + band) % down_ * kWinogradTile;
    const int64_t pitch = RoundUp(channels.count, kLineFloats);
    const int64_t row_floats =
        (across_ * kWinogradTile + kWinogradTaps - 1) * pitch;
    float* pixels = TakeFloats(kWinogradSpan * row_floats);
    for (int64_t y = 0; y < kWinogradSpan; ++y) {
      // Tiles may reach past the image.
      float* row = pixels + y * row_floats;
      const int64_t count =
          top + y < height_ + kWinogradTaps - 1 ? x_axis_.size() : 0;
      std::fill(row + (pitch == channels.count ? count * pitch : 0),
                row + row_floats, 0);
      if (count == 0) continue;
      const int64_t offset =
          sample * image.strides[kSample] + (top + y) * image.strides[kY];
      Matrix{image.data + offset * image.element_bytes, DtypeOf(image), x_axis_,
             channel_axis_}
          .Gather(native_, {0, count}, channels, Floats(row, pitch));
    }
    for (int64_t x = 0; x < across_; ++x) {
      native_.winograd_input(
          {task.points + (band * across_ + x) * pitch_ + channels.begin,
           kWinogradSpan * task.point_stride, task.point_stride},
          {pixels + x * kWinogradTile * pitch, row_floats, pitch}, pitch);
    }
  }

  void Multiply(const Task& task, Range filters) const {
    const Scratch scratch;
    const Range bands = task.bands;
    const int64_t panels = CeilDiv(filters.count, panel_);
    const float* weights = task.all_filters;
    if (weights != nullptr) {
      weights += filters.begin / panel_ * panel_floats();
    } else {
      float* own = TakeFloats(panels * panel_floats());
      for (int64_t i = 0; i < panels; ++i)
        TransformFilters(task.job, own + i * panel_floats(),
                         filters.begin + i * panel_);
      weights = own;
    }

    const RowTiles tiles(bands.count * across_);
    const int64_t pitch = panels * panel_;
    const int64_t point_stride = bands.count * across_ * pitch | kLineFloats;
    float* sums = TakeFloats(kPoints * point_stride);
    if (pitch != filters.count) std::fill_n(sums, kPoints * point_stride, 0);
    const auto bytes = [](auto* floats) {
      return reinterpret_cast<std::byte*>(const_cast<float*>(floats));
    };
    const int64_t panel_bytes = channels_ * panel_ * SizeOf(kCardlessF32);
    // Each tile fetches its share of the next point's filters.
    const int64_t share = CeilDiv(panel_bytes, tiles.count());
    const int64_t advance = CeilDiv(share * Prefetch::kSteps, channels_);
    for (int64_t point = 0; point < kPoints; ++point) {
      for (int64_t tile = 0; tile < tiles.count(); ++tile) {
        const Range rows = tiles[tile];
        for (int64_t i = 0; i < panels; ++i) {
          const std::byte* b =
              bytes(weights + i * panel_floats()) + point * panel_bytes;
          microkernels_.Run(
              rows.count, {.a = bytes(task.points + point * task.point_stride +
                                      rows.begin * pitch_),
                           .a_stride = pitch_ * SizeOf(kCardlessF32),
                           .b = b,
                           .c = bytes(sums + point * point_stride +
                                      rows.begin * pitch + i * panel_),
                           .c_stride = pitch * SizeOf(kCardlessF32),
                           .steps = channels_,
                           .prefetch = {b + panel_bytes + tile * share,
                                        advance / Prefetch::kLines, advance},
                           .columns = static_cast<int>(
                               std::min(panel_, filters.count - i * panel_))});
        }
      }
    }

    float* bias = TakeFloats(pitch);
    std::fill_n(bias, pitch, 0);
    Initialise(task.job, 0, filters, {0, 1}, Floats(bias, 1));
    for (int64_t band = 0; band < bands.count; ++band) {
      FinishBand(task.job, bands.begin + band, filters,
                 {sums + band * across_ * pitch, kWinogradSpan * point_stride,
                  point_stride},
                 {bias, static_cast<size_t>(pitch)});
    }
  }

  // `sums` are those of the band's first tile.
  void FinishBand(const Job& job, int64_t band, Range filters, Patch sums,
                  std::span<const float> bias) const {
    const Scratch scratch;
    const int64_t pitch = std::ssize(bias);
    const int64_t row_floats = across_ * kWinogradTile * pitch;
    float* pixels = TakeFloats(kWinogradTile * row_floats);
    for (int64_t x = 0; x < across_; ++x, sums.data += pitch) {
      native_.winograd_output(
          {pixels + x * kWinogradTile * pitch, row_floats, pitch}, sums,
          bias.data(), pitch);
    }

    const int64_t top = band % down_ * kWinogradTile;
    const Range columns = {
        top * width_, std::min<int64_t>(kWinogradTile, height_ - top) * width_};
    auto* offsets = reinterpret_cast<int64_t*>(
        Scratch::Take(columns.count * SizeOf(kCardlessI64)));
    for (int64_t y = 0; y * width_ < columns.count; ++y) {
      for (int64_t x = 0; x < width_; ++x)
        offsets[y * width_ + x] = y * row_floats + x * pitch;
    }
    const Panels planes =
        Floats(TakeFloats(filters.count * columns.count), columns.count);
    native_.transpose(
        {planes.data, kCardlessF32, 1, planes.row_stride},
        {reinterpret_cast<std::byte*>(pixels), kCardlessF32, 1, 0, offsets},
        columns.count, filters.count);
    job.epilogue.Finish(band / down_, filters, columns, planes);
  }

  const int64_t channels_;
  // Of the output, in pixels and then in tiles.
  const int64_t height_;
  const int64_t width_;
  const int64_t across_;
  const int64_t down_;
  const int64_t panel_;
  const int64_t pitch_;
  const Axis x_axis_;
  const Axis channel_axis_;
  Microkernels microkernels_;
};

// Whether the launch is one group's convolution, with taps as far apart as its
// windows, and at most a bias for each filter.
bool IsPlain3x3(ContractionRanks ranks, const sim::Operands& operands) {
  const sim::Operand& b = operands[kB];
  if (ranks.batch != 2 || ranks.rows != 1 || ranks.depth != 3 ||
      b.sizes.size() != kDims)
    return false;
  const auto repeats = [&](OperandIndex index, int dim) {
    return index >= operands.size() || operands[index].sizes[dim] == 1 ||
           operands[index].strides[dim] == 0;
  };
  return b.sizes[kGroup] == 1 && b.sizes[kTapY] == kWinogradTaps &&
         b.sizes[kTapX] == kWinogradTaps && b.strides[kTapY] == b.strides[kY] &&
         b.strides[kTapX] == b.strides[kX] && repeats(kA, 0) &&
         repeats(kAddend, 0) && repeats(kAddend, 3) && repeats(kAddend, 4);
}

}  // namespace

KernelOrError PlanWinograd(Compiler& compiler, ContractionRanks ranks,
                           const sim::Launch& launch) {
  const sim::Operands& operands = launch.operands;
  if (LaneType(DtypeOf(operands[kC])) != kCardlessF32 ||
      !IsPlain3x3(ranks, operands))
    return nullptr;
  const sim::Dims& sizes = operands[kB].sizes;
  const int64_t tiles =
      CeilDiv(sizes[kY], kWinogradTile) * CeilDiv(sizes[kX], kWinogradTile);
  const bool halves_the_work =
      2 * kPoints * tiles <= kTaps * sizes[kY] * sizes[kX];
  if (!halves_the_work || sizes[kSample] * tiles < kLeastTiles ||
      std::min(sizes[kChannel], operands[kC].sizes[2]) < kLeastChannels) {
    return nullptr;
  }
  auto kernel = std::make_shared<WinogradKernel>(compiler, ranks, operands);
  ABSL_RETURN_IF_ERROR(kernel->Compile(launch.op));
  return kernel;
}

}  // namespace cardless::launch
