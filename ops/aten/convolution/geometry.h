// Checks the arguments of a 1-D, 2-D or 3-D convolution, and derives its
// shapes.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_GEOMETRY_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_GEOMETRY_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "ops/aten/convolution/phases.h"
#include "ops/lib/common/memory_format.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Views a vector so that it broadcasts along dimension 1 of a 3-D image.
inline Tensor AlongChannels(Tensor vector) {
  return vector.Arrange(Shape{Tensor::kNewDim, 0} +
                        Shape::Filled(kSpatial, Tensor::kNewDim));
}

// The geometry of a convolution, with the tensors named as in the forward,
// non-transposed case. `image` is [batch, channels, positions...], `features`
// is [batch, filters, windows...], and the weight is [filters, channels per
// group, taps...]. A transposed convolution maps features to an image.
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
    const Shape strides = PerDimension("stride", stride, 1);
    const Shape paddings = PerDimension("padding", padding, 0);
    const Shape dilations = PerDimension("dilation", dilation, 1);
    const Shape extra = PerDimension("output_padding", output_padding, 0);
    const Shape taps = weight.sizes().From(2);
    has_channels_last_ =
        spatial_ > 1 && weight.stride(1) == 1 && weight.stride(2) > 1;

    output_sizes_ = {input.size(0),
                     transposed ? weight.size(1) * groups : weight.size(0)};
    for (int i = 0; i < spatial_; ++i) {
      const int64_t size = input.size(2 + i);
      Slide& slide = slides_[kSpatial - spatial_ + i];
      slide = {taps[i], strides[i], paddings[i], dilations[i]};
      const int64_t overhang = slide.span() - 2 * slide.padding;
      call.Check(
          !transposed || extra[i] < slide.stride || extra[i] < slide.dilation,
          "output padding must be smaller than either stride or dilation");
      const int64_t output =
          transposed        ? (size - 1) * slide.stride + overhang + extra[i]
          : size < overhang ? 0
                            : (size - overhang) / slide.stride + 1;
      call.Check(size > 0 || input.size(0) == 0 || input.size(1) == 0,
                 "Only zero batch or zero channel inputs are supported, but "
                 "got input shape: ",
                 input.sizes());
      call.Check(slide.taps > 0 && output > 0, "an input of size ",
                 input.sizes().From(2), " with padding ", paddings,
                 " gives no output for a kernel of size ", taps,
                 ". Kernel size can't be greater than actual input size");
      output_sizes_.push_back(output);
    }
  }

  const Shape& output_sizes() const { return output_sizes_; }
  int64_t groups() const { return groups_; }
  bool has_channels_last() const { return has_channels_last_; }

  // Returns how an image is mapped to features, or features to an image if
  // `is_transposed` is set.
  Slides SlidesFor(bool is_transposed) const {
    Slides slides = slides_;
    for (Slide& slide : slides) slide.is_transposed = is_transposed;
    return slides;
  }

  // Views an image, features or a weight with three spatial dimensions.
  Tensor As3D(Tensor tensor) const {
    Shape order =
        Shape{0, 1} + Shape::Filled(kSpatial - spatial_, Tensor::kNewDim);
    for (int i = 0; i < spatial_; ++i) order.push_back(2 + i);
    return tensor.Arrange(order);
  }

  // Allocates a result. As on the cards, it is channels-last if the weight is.
  Tensor Result(int result, Dtype dtype, const Shape& sizes) const {
    return call_.Result(
        result, dtype, sizes,
        has_channels_last_ ? ChannelsLastStrides(sizes) : Shape());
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

  Call call_;
  int64_t groups_;
  int spatial_;
  bool has_channels_last_;
  Slides slides_;
  Shape output_sizes_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_GEOMETRY_H_
