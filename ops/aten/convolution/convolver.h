// Queues convolutions. Most are GEMMs on strided views (implicit GEMM). No
// im2col buffer is written, because the matrix engine gathers the patches while
// it packs its operands.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_CONVOLVER_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_CONVOLVER_H_

#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/aten/convolution/depthwise.h"
#include "ops/aten/convolution/geometry.h"
#include "ops/aten/convolution/padding.h"
#include "ops/aten/convolution/phases.h"
#include "ops/aten/convolution/transposed_weights.h"
#include "ops/lib/matmul/any_contraction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The tensors are named as in Geometry, and have three spatial dimensions.
class Convolver {
 public:
  Convolver(Call call, const Geometry& geometry)
      : call_(call),
        groups_(geometry.groups()),
        has_channels_last_(geometry.has_channels_last()),
        forward_(geometry.SlidesFor(/*is_transposed=*/false)),
        transposed_(geometry.SlidesFor(/*is_transposed=*/true)) {}

  // Computes features = bias + weight @ patches(image).
  void Convolve(Tensor features, Tensor image, Tensor weight,
                Tensor bias) const {
    if (IsDepthwise(image, weight))
      return ConvolveDepthwise(call_, forward_, features, image, weight, bias);
    Multiply(features, weight.Split(0, groups_),
             Patches(Readable(image), features), bias);
  }

  // Computes the transpose of Convolve().
  void ConvolveTransposed(Tensor image, Tensor features, Tensor weight,
                          Tensor bias) const {
    // An empty weight may still have a huge kernel size.
    if (image.numel() == 0 || features.numel() == 0 || weight.numel() == 0)
      return FillWith(image, bias);
    const bool is_depthwise = IsDepthwise(image, weight);
    if (!is_depthwise && HasSeparateWindows(image, features))
      return SpreadToWindows(image, features, weight, bias);

    weight = DenseWeight(call_, weight);
    const Box sources = SourcesOf(transposed_, BoxOf(image));
    if (is_depthwise) {
      ConvolveDepthwise(call_, transposed_, image, features, weight, bias);
    } else {
      ConvolvePhases(image, features, sources, weight, bias);
    }
    if (!IsInside(sources, features)) {
      CorrectStrayNans(call_, transposed_, groups_, image, features, weight,
                       bias);
    }
  }

  // Computes weight = features @ patches(image)^T, summed over the batch. If
  // `sums` is present, it gets the sum of each channel of the features.
  void WeightGradient(Tensor weight, Tensor image, Tensor features,
                      Tensor sums) const {
    if (IsDepthwise(image, weight)) {
      return DepthwiseWeightGradient(call_, forward_, weight, sums, image,
                                     features);
    }
    // The engine follows the order of these dimensions, so they are listed as
    // they lie in memory.
    const Shape kernel =
        has_channels_last_ ? Shape{3, 4, 5, 2} : Shape{2, 3, 4, 5};
    ContractAny(
        call_, {.batch = 1, .rows = 1, .depth = 1 + kSpatial},
        weight.Split(0, groups_).Arrange(Shape{0, 1} + kernel),
        Readable(features).Split(1, groups_).Arrange({1, 2, 0, 3, 4, 5}),
        Patches(Readable(image), features)
            .Arrange(Shape{1, 0, 6, 7, 8} + kernel));
    if (sums) SumChannels(sums, features);
  }

  void SumChannels(Tensor sums, Tensor tensor) const {
    Reduce<Summation<kFloats>>(call_, AlongChannels(sums), sums.dtype(),
                               {tensor});
  }

 private:
  // Returns an overlapping view with the shape [batch, groups, channels per
  // group, taps..., windows...]. `source` starts at the position `box`.
  Tensor Windows(Tensor source, const Box& box, const Phases& phases) const {
    const Tensor grouped = source.Split(1, groups_);
    Shape sizes = grouped.sizes() + Shape::Filled(kSpatial, 0);
    Shape strides = grouped.strides() + grouped.strides().From(3);
    int64_t offset = 0;
    for (int dim = 0; dim < kSpatial; ++dim) {
      const Phase& phase = phases[dim];
      sizes[3 + dim] = phase.taps.count;
      sizes[3 + kSpatial + dim] = phase.targets.count;
      strides[3 + dim] *= phase.dilation;
      strides[3 + kSpatial + dim] *= phase.stride;
      offset += (phase.origin - box[dim].begin) * source.stride(2 + dim);
    }
    return grouped.Strided(sizes, strides, offset);
  }

  // In a channels-last tensor, the GEMM of a narrow group would touch only a
  // part of each cache line. So such a tensor is transposed as a whole.
  bool HasNarrowGroups(Tensor tensor) const {
    constexpr int64_t kLeastChannels = 16;
    return groups_ > 1 && tensor.size(1) / groups_ < kLeastChannels;
  }
  bool NeedsPlanes(Tensor tensor) const {
    return HasNarrowGroups(tensor) && tensor.stride(1) == 1 &&
           !tensor.is_contiguous();
  }
  Tensor Readable(Tensor tensor) const {
    return NeedsPlanes(tensor) ? Contiguous(call_, tensor) : tensor;
  }

  Tensor Pad(Tensor source, const Box& box) const {
    return Padded(call_, source, box,
                  has_channels_last_ && !HasNarrowGroups(source));
  }

  Tensor Patches(Tensor image, Tensor features) const {
    const Box box = SourcesOf(forward_, BoxOf(features));
    Tensor patches;
    ForEachPhase(forward_, BoxOf(features), [&](const Phases& phases) {
      patches = Windows(Pad(image, box), box, phases);
    });
    return patches;
  }

  static Tensor ForEachSample(Tensor tensor, Tensor image) {
    return tensor.Expand(Shape{image.size(0)} + tensor.sizes());
  }

  // `filters` is [groups, outputs per group, inputs per group, taps...].
  void Multiply(Tensor target, Tensor filters, Tensor patches,
                Tensor bias) const {
    if (NeedsPlanes(target)) {
      const Tensor planes = call_.Temporary(target.dtype(), target.sizes());
      Multiply(planes, filters, patches, bias);
      call_.Copy(target, planes);
      return;
    }
    ContractAny(call_, {.batch = 2, .rows = 1, .depth = 1 + kSpatial},
                target.Split(1, groups_), ForEachSample(filters, target),
                patches, bias ? AlongChannels(bias).Split(1, groups_) : bias);
  }

  void FillWith(Tensor image, Tensor bias) const {
    bias ? call_.Copy(image, AlongChannels(bias)) : Fill(call_, image, 0);
  }

  // Returns whether the windows lie inside the image, and do not overlap.
  bool HasSeparateWindows(Tensor image, Tensor features) const {
    for (int dim = 0; dim < kSpatial; ++dim) {
      if (features.size(2 + dim) > 1 &&
          forward_[dim].span() > forward_[dim].stride)
        return false;
    }
    return IsInside(SourcesOf(forward_, BoxOf(features)), image);
  }

  // Computes a transposed convolution whose windows are separate, as one GEMM.
  void SpreadToWindows(Tensor image, Tensor features, Tensor weight,
                       Tensor bias) const {
    const Tensor windows = Patches(image, features);
    if (windows.numel() < image.numel()) FillWith(image, bias);
    ContractAny(
        call_, {.batch = 2, .rows = 1 + kSpatial}, windows,
        ForEachSample(weight.Split(0, groups_).Arrange({0, 2, 3, 4, 5, 1}),
                      image),
        features.Split(1, groups_),
        bias ? bias.Split(0, groups_)
                   .Arrange(Shape{0, 1} +
                            Shape::Filled(2 * kSpatial, Tensor::kNewDim))
             : bias);
  }

  // Computes a transposed convolution as one GEMM for each phase. Together they
  // read the positions `sources` of the features.
  void ConvolvePhases(Tensor image, Tensor features, const Box& sources,
                      Tensor weight, Tensor bias) const {
    if (!ReachEveryTarget(transposed_)) FillWith(image, bias);
    const Tensor sorted = WeightsByPhase(call_, transposed_, weight, groups_);
    const Tensor padded = Pad(Readable(features), sources);
    int64_t offset = 0;
    ForEachPhase(transposed_, BoxOf(image), [&](const Phases& phases) {
      Shape filter_sizes = sorted.sizes().First(2);
      Shape sizes = image.sizes();
      Shape strides = image.strides();
      int64_t first = 0;
      for (int dim = 0; dim < kSpatial; ++dim) {
        const Progression& targets = phases[dim].targets;
        filter_sizes.push_back(phases[dim].taps.count);
        sizes[2 + dim] = targets.count;
        strides[2 + dim] *= targets.step;
        first += targets.first * image.stride(2 + dim);
      }
      filter_sizes.push_back(sorted.size(3));
      const Shape kernel = filter_sizes.From(2);
      if (sizes.Product() > 0) {
        const Tensor filters = sorted.Strided(
            filter_sizes,
            sorted.strides().First(2) + kernel.ContiguousStrides(), offset);
        Multiply(image.Strided(sizes, strides, first),
                 filters.Arrange({0, 1, 5, 2, 3, 4}),
                 Windows(padded, sources, phases), bias);
      }
      offset += kernel.Product();
    });
  }

  Call call_;
  int64_t groups_;
  bool has_channels_last_;
  Slides forward_;
  Slides transposed_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_CONVOLVER_H_
