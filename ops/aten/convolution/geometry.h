// Expresses 1-D, 2-D and 3-D convolutions as GEMMs on strided views (implicit
// GEMM). No im2col buffer is written, because the matrix engine gathers the
// patches while it packs its operands.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_GEOMETRY_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_GEOMETRY_H_

#include <cstdint>
#include <utility>

#include "core/plugin/pointwise.h"
#include "ops/lib/common/memory_format.h"
#include "ops/lib/matmul/any_contraction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The geometry of a convolution, with the tensors named as in the forward,
// non-transposed case. `image` is [batch, channels, positions...], `features`
// is [batch, filters, windows...], and the weight is [filters, channels per
// group, taps...], where a tap is one position of the kernel. A transposed
// convolution maps features to an image.
class Geometry {
 public:
  Geometry(Call call, Tensor input, Tensor weight, const Shape& stride,
           const Shape& padding, const Shape& dilation, bool transposed,
           const Shape& output_padding, int64_t groups)
      : call_(call), groups_(groups), spatial_(weight.rank() - 2) {
    call.Check(spatial_ >= 1 && spatial_ <= 3 && input.rank() == weight.rank(),
               "expected an input and a weight of 3 to 5 dimensions each, but "
               "got shapes ",
               input.sizes(), " and ", weight.sizes());
    call.Check(input.dtype() == weight.dtype(), "Input type (", input.dtype(),
               ") and weight type (", weight.dtype(), ") should be the same");

    call.Check(
        groups > 0 && weight.size(0) >= groups && weight.size(0) % groups == 0,
        "Given groups=", groups,
        ", expected the weight's dimension 0 to be a positive multiple of "
        "that, but got weight of size ",
        weight.sizes());
    const int64_t channels =
        transposed ? weight.size(0) : weight.size(1) * groups;
    call.Check(input.size(1) == channels, "Given groups=", groups,
               ", weight of size ", weight.sizes(), ", expected input",
               input.sizes(), " to have ", channels, " channels, but got ",
               input.size(1), " channels instead");
    stride_ = PerDimension("stride", stride, 1);
    padding_ = PerDimension("padding", padding, 0);
    dilation_ = PerDimension("dilation", dilation, 1);
    const Shape extra = PerDimension("output_padding", output_padding, 0);
    taps_ = weight.sizes().From(2);
    has_channels_last_ =
        spatial_ > 1 && weight.stride(1) == 1 && weight.stride(2) > 1;

    output_sizes_ = {input.size(0),
                     transposed ? weight.size(1) * groups : weight.size(0)};
    for (int i = 0; i < spatial_; ++i) {
      const int64_t size = input.size(2 + i);
      const int64_t overhang =
          dilation_[i] * (taps_[i] - 1) + 1 - 2 * padding_[i];
      call.Check(
          !transposed || extra[i] < stride_[i] || extra[i] < dilation_[i],
          "output padding must be smaller than either stride or dilation");
      const int64_t output =
          transposed        ? (size - 1) * stride_[i] + overhang + extra[i]
          : size < overhang ? 0
                            : (size - overhang) / stride_[i] + 1;
      call.Check(size > 0 || input.size(0) == 0 || input.size(1) == 0,
                 "Only zero batch or zero channel inputs are supported, but "
                 "got input shape: ",
                 input.sizes());
      call.Check(taps_[i] > 0 && output > 0, "an input of size ",
                 input.sizes().From(2), " with padding ", padding_,
                 " gives no output for a kernel of size ", taps_,
                 ". Kernel size can't be greater than actual input size");
      output_sizes_.push_back(output);
    }
  }

  const Shape& output_sizes() const { return output_sizes_; }

  // Allocates a result. As on the cards, it is channels-last if the weight is.
  Tensor Result(int result, Dtype dtype, const Shape& sizes) const {
    return call_.Result(
        result, dtype, sizes,
        has_channels_last_ ? ChannelsLastStrides(sizes) : Shape());
  }

  // Views a vector so that it broadcasts along dimension 1 of an image or of
  // features.
  Tensor AlongChannels(Tensor vector) const {
    return vector.Arrange(Shape{Tensor::kNewDim, 0} +
                          Shape::Filled(spatial_, Tensor::kNewDim));
  }

  // Computes features = bias + weight @ patches(image).
  Tensor Convolve(Tensor features, Tensor image, Tensor weight,
                  Tensor bias) const {
    const Tensor filters = ForEachSample(weight.Split(0, groups_), image);
    ContractAny(call_, {.batch = 2, .rows = 1, .depth = 1 + spatial_},
                features.Split(1, groups_), filters, Patches(image, features),
                bias ? AlongChannels(bias).Split(1, groups_) : bias);
    return features;
  }

  // Computes weight = features @ patches(image)^T, summed over the batch.
  Tensor WeightGradient(Tensor weight, Tensor image, Tensor features) const {
    ContractAny(call_, {.batch = 1, .rows = 1, .depth = 1 + spatial_},
                weight.Split(0, groups_),
                features.Split(1, groups_).Arrange(Shape{1, 2, 0} + Spatial(3)),
                Patches(image, features)
                    .Arrange(Shape{1, 0} + Spatial(3 + spatial_) + Shape{2} +
                             Spatial(3)));
    return weight;
  }

  // Computes the transpose of Convolve(). The patches overlap, so each tap is
  // accumulated by a GEMM of its own.
  Tensor ConvolveTransposed(Tensor image, Tensor features, Tensor weight,
                            Tensor bias) const {
    const Dtype type = LaneType(image.dtype());
    const bool in_place = !IsPadded() && image.dtype() == type;
    const Tensor sums =
        in_place ? image : call_.Temporary(type, PaddedSizes(image));
    bias ? call_.Copy(sums, AlongChannels(bias)) : Fill(call_, sums, 0);

    const Tensor filters = ForEachSample(weight.Split(0, groups_), image);
    const Tensor patches = Windows(sums, features);
    // An empty weight may still have a huge kernel size, so its taps are
    // skipped.
    const int64_t taps = weight.numel() == 0 ? 0 : taps_.Product();
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Tensor target =
          AtTap(patches, 3, tap)
              .Arrange(Shape{0, 1, 2} + Spatial(3 + spatial_));
      ContractAny(call_, {.batch = 2}, target,
                  AtTap(filters, 4, tap).Arrange({0, 1, 3, 2}),
                  features.Split(1, groups_), target);
    }
    return in_place ? image : call_.Copy(image, Interior(sums));
  }

 private:
  Shape PerDimension(const char* name, const Shape& values,
                     int64_t least) const {
    constexpr int64_t kMost = INT32_MAX;
    call_.Check(values.size() == 1 || values.size() == spatial_, "expected ",
                name, " to be a single integer value or a list of ", spatial_,
                " values, but got ", values);
    for (const int64_t value : values) {
      call_.Check(value >= least && value <= kMost, name, " must be from ",
                  least, " to ", kMost, ", but got ", values);
    }
    return values.size() == 1 ? Shape::Filled(spatial_, values[0]) : values;
  }

  // Lists the spatial dimensions of a tensor in which they start at `first`.
  Shape Spatial(int first) const {
    Shape dims;
    for (int i = 0; i < spatial_; ++i) dims.push_back(first + i);
    return dims;
  }

  static Tensor ForEachSample(Tensor tensor, Tensor image) {
    return tensor.Expand(Shape{image.size(0)} + tensor.sizes());
  }

  Tensor AtTap(Tensor tensor, int first_dim, int64_t tap) const {
    for (int i = spatial_ - 1; i >= 0; tap /= taps_[i--]) {
      tensor = tensor.Narrow(first_dim + i, tap % taps_[i], 1);
    }
    return tensor;
  }

  bool IsPadded() const { return padding_ != Shape::Filled(spatial_, 0); }

  Shape PaddedSizes(Tensor image) const {
    Shape sizes = image.sizes();
    for (int i = 0; i < spatial_; ++i) sizes[2 + i] += 2 * padding_[i];
    return sizes;
  }

  Tensor Interior(Tensor padded) const {
    for (int i = 0; i < spatial_; ++i) {
      padded = padded.Narrow(2 + i, padding_[i],
                             padded.size(2 + i) - 2 * padding_[i]);
    }
    return padded;
  }

  // Returns an overlapping view of `padded` with the shape [batch, groups,
  // channels per group, taps..., windows...].
  Tensor Windows(Tensor padded, Tensor features) const {
    const Tensor grouped = padded.Split(1, groups_);
    Shape tap_strides = dilation_;
    Shape window_strides = stride_;
    for (int i = 0; i < spatial_; ++i) {
      tap_strides[i] *= padded.stride(2 + i);
      window_strides[i] *= padded.stride(2 + i);
    }
    return grouped.Strided(
        grouped.sizes().First(3) + taps_ + features.sizes().From(2),
        grouped.strides().First(3) + tap_strides + window_strides);
  }

  Tensor Patches(Tensor image, Tensor features) const {
    if (!IsPadded()) return Windows(image, features);
    // In memory the channels come after the first spatial dimension, so that
    // the thread that pads some rows is also the one that convolves them.
    const Shape order =
        spatial_ == 1 ? Shape{0, 1, 2} : Shape{0, 2, 1} + Spatial(2).From(1);
    Shape sizes = PaddedSizes(image);
    std::swap(sizes[1], sizes[static_cast<int>(order[1])]);
    const Tensor padded =
        Fill(call_, call_.Temporary(image.dtype(), sizes), 0).Arrange(order);
    call_.Copy(Interior(padded), image);
    return Windows(padded, features);
  }

  Call call_;
  int64_t groups_;
  int spatial_;
  bool has_channels_last_;
  Shape stride_;
  Shape padding_;
  Shape dilation_;
  Shape taps_;
  Shape output_sizes_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_GEOMETRY_H_
