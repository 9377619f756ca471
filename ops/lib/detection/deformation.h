// Deformable convolution in two steps. The first is an im2col with bilinear
// sampling, whose result, the "columns", is [images, channels * kernel
// positions, height, width]. The second is a 1x1 convolution of the columns.

#ifndef CARDLESS_OPS_LIB_DETECTION_DEFORMATION_H_
#define CARDLESS_OPS_LIB_DETECTION_DEFORMATION_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/detection/boxes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The four pixels around a sampling point. Pixels outside the image count as
// zero.
template <typename T>
struct BilinearSample {
  static BilinearSample At(T x, T y, Layout image) {
    const auto left = static_cast<T>(__builtin_floor(x));
    const auto top = static_cast<T>(__builtin_floor(y));
    // An infinite coordinate lies outside the image and gives 0, whereas NaN
    // propagates.
    BilinearSample sample = {.right = __builtin_isinf(x) ? 0 : x - left,
                             .down = __builtin_isinf(y) ? 0 : y - top};
    for (const int below : {0, 1}) {
      for (const int beside : {0, 1}) {
        const double row = static_cast<double>(top) + below;
        const double column = static_cast<double>(left) + beside;
        sample.pixels[2 * below + beside] =
            IsIndex(row, image.size(2)) && IsIndex(column, image.size(3))
                ? static_cast<int64_t>(row) * image.size(3) +
                      static_cast<int64_t>(column)
                : -1;
      }
    }
    return sample;
  }

  std::array<T, 4> Read(const T* plane) const {
    const auto at = [&](int i) { return pixels[i] < 0 ? 0 : plane[pixels[i]]; };
    return {at(0), at(1), at(2), at(3)};
  }

  T Value(const std::array<T, 4>& v) const {
    return Mix(Mix(v[0], v[1], right), Mix(v[2], v[3], right), down);
  }
  T SlopeX(const std::array<T, 4>& v) const {
    return Mix(v[1] - v[0], v[3] - v[2], down);
  }
  T SlopeY(const std::array<T, 4>& v) const {
    return Mix(v[2] - v[0], v[3] - v[1], right);
  }

  void Spread(T grad, T* plane) const {
    const auto add = [&](int i, T weight) {
      if (pixels[i] >= 0) plane[pixels[i]] += weight * grad;
    };
    add(0, (1 - down) * (1 - right));
    add(1, (1 - down) * right);
    add(2, down * (1 - right));
    add(3, down * right);
  }

  static T Mix(T a, T b, T share) { return (1 - share) * a + share * b; }

  T right, down;  // The distances from the top left pixel.
  T factor;
  int64_t pixels[4];
};

// The offsets and modulation factors of the samples, or their gradients. Each
// is [images, offset groups * kernel positions, height, width]. `factor` may be
// absent.
struct Shifts {
  Tensor x, y, factor;
};

// The convolution's stride, padding and dilation along one spatial axis.
struct WindowAxis {
  int64_t stride, before, after, dilation;
};

class Deformation {
 public:
  // The caller must have checked that `input` and `weight` are 4-D.
  Deformation(Call call, Layout input, Layout weight,
              const std::array<WindowAxis, 2>& axes, int64_t groups,
              const char* offset_groups_name, int64_t offset_groups)
      : axes_(axes),
        groups_(groups),
        offset_groups_(offset_groups),
        planes_(input.size(1) / std::max<int64_t>(offset_groups, 1)) {
    call.Check(
        offset_groups > 0 && planes_ > 0 && input.size(1) % offset_groups == 0,
        "`", offset_groups_name, "` is ", offset_groups,
        ", but has to divide the ", input.size(1), " channels");
    AcceptRange(call, "groups", groups, 1, input.size(1));
    call.Check(weight.size(1) * groups == input.size(1) &&
                   weight.size(0) % groups == 0,
               "`weight` has the shape ", weight.sizes(),
               ", which does not fit ", input.size(1), " channels in ", groups,
               " groups");
    for (const int i : {0, 1}) {
      const WindowAxis& axis = axes[i];
      kernel_[i] = weight.size(2 + i);
      AcceptRange(call, "kernel_size", kernel_[i], 1, INT32_MAX);
      AcceptRange(call, "stride", axis.stride, 1, INT32_MAX);
      AcceptRange(call, "dilation", axis.dilation, 1, INT32_MAX);
      for (const int64_t side : {axis.before, axis.after})
        AcceptRange(call, "padding", side, 0, INT32_MAX);
      const int64_t room = input.size(2 + i) + axis.before + axis.after - 1 -
                           axis.dilation * (kernel_[i] - 1);
      call.Check(room >= 0, "the kernel is larger than the padded `input`");
      windows_[i] = room / axis.stride + 1;
    }
  }

  // Returns the shape of a tensor with `channels` channels and one element per
  // output position.
  Shape ShapeOf(Layout input, int64_t channels) const {
    return {input.size(0), channels, windows_[0], windows_[1]};
  }
  Shape ColumnsShape(Layout input) const {
    return ShapeOf(input, input.size(1) * places());
  }
  int64_t shift_channels() const { return offset_groups_ * places(); }

  // Returns the columns. Like the results of the other methods, they are
  // float32, or float64 for a float64 `input`.
  Tensor Columns(Call call, Tensor input, const Shifts& shifts) const {
    const Tensor columns =
        call.Temporary(LaneType(input.dtype()), ColumnsShape(input));
    LaunchWith(
        call, input, shifts,
        []<typename T>(Run run, const Sampler<T>& sampler, View<T> columns) {
          sampler.Gather(run, columns.data());
        },
        Writes(columns));
    return columns;
  }

  Tensor Convolve(Call call, Tensor columns, Tensor weight, Tensor bias) const {
    return Invoke(call, "aten::convolution", columns,
                  Filters(call, weight, columns.dtype()),
                  call.Cast(bias, columns.dtype()), Shape{1}, Shape{0},
                  Shape{1}, false, Shape{0}, groups_);
  }

  // Returns the gradients of the input, the weight and the bias, and writes
  // those of the shifts to `grad_shifts`.
  std::array<Tensor, 3> Backward(Call call, Tensor grad, Tensor columns,
                                 Tensor input, Tensor weight,
                                 const Shifts& shifts,
                                 const Shifts& grad_shifts) const {
    const Dtype type = columns.dtype();
    const std::array grads = Invoke<3>(
        call, "aten::convolution_backward", call.Cast(grad, type), columns,
        Filters(call, weight, type), Shape{weight.size(0)}, Shape{1}, Shape{0},
        Shape{1}, false, Shape{0}, groups_, Shape{1, 1, 1});
    const auto like = [&](Tensor tensor) {
      return tensor ? call.Temporary(type, tensor.sizes()) : tensor;
    };
    const Tensor grad_input = like(input);
    const Shifts dense = {like(shifts.x), like(shifts.y), like(shifts.factor)};
    LaunchWith(
        call, input, shifts,
        []<typename T>(Run run, const Sampler<T>& sampler, View<T> grad,
                       View<T> grad_input, View<T> x, View<T> y,
                       View<T> factor) {
          sampler.Spread(run, grad.data(), grad_input.data());
          sampler.Differentiate(run, grad.data(), x.data(), y.data(),
                                factor ? factor.data() : nullptr);
        },
        Reads(Packed(call, grads[0], type)), Writes(grad_input),
        Writes(dense.x), Writes(dense.y), Writes(dense.factor));
    call.Copy(grad_shifts.x, dense.x);
    call.Copy(grad_shifts.y, dense.y);
    if (dense.factor) call.Copy(grad_shifts.factor, dense.factor);
    return {grad_input, call.Reshape(grads[1], weight.sizes()), grads[2]};
  }

 private:
  template <typename T>
  class Sampler;

  int64_t places() const { return kernel_[0] * kernel_[1]; }

  Tensor Filters(Call call, Tensor weight, Dtype type) const {
    return call.Reshape(call.Cast(weight, type),
                        {weight.size(0), weight.size(1) * places(), 1, 1});
  }

  // Queues `kernel(run, sampler, views...)`, with one view for each of `uses`.
  void LaunchWith(Call call, Tensor input, const Shifts& shifts, auto kernel,
                  auto... uses) const {
    const Dtype type = LaneType(input.dtype());
    const auto read = [&](Tensor tensor) {
      return Reads(tensor ? Packed(call, tensor, type) : tensor);
    };
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      Launch(
          call,
          [self = *this, kernel](Run run, View<const T> input, View<const T> x,
                                 View<const T> y, View<const T> factor,
                                 auto... views) {
            kernel(run, Sampler<T>(self, input, x, y, factor),
                   View<T>(views)...);
          },
          read(input), read(shifts.x), read(shifts.y), read(shifts.factor),
          uses...);
    });
  }

  std::array<WindowAxis, 2> axes_;
  std::array<int64_t, 2> kernel_;
  std::array<int64_t, 2> windows_;
  int64_t groups_;
  int64_t offset_groups_;
  int64_t planes_;  // The channels that share one group of offsets.
};

// The kernels, which take contiguous tensors. They locate a run of samples
// once, and reuse it for every channel of the offset group.
template <typename T>
class Deformation::Sampler {
 public:
  Sampler(const Deformation& plan, View<const T> input, View<const T> x,
          View<const T> y, View<const T> factor)
      : plan_(plan),
        input_(input),
        x_(x.data()),
        y_(y.data()),
        factor_(factor ? factor.data() : nullptr),
        windows_(plan.windows_[0] * plan.windows_[1]),
        samples_(plan.places() * windows_),
        pixels_(input.size(2) * input.size(3)),
        all_groups_(input.size(0) * plan.offset_groups_) {}

  void Gather(Run run, T* columns) const {
    ForEachRun(run, [&](const Samples& samples) {
      for (int64_t plane = samples.plane; plane < samples.plane + plan_.planes_;
           ++plane) {
        const T* pixels = input_.data() + plane * pixels_;
        T* out = columns + plane * samples_ + samples.first;
        for (int64_t i = 0; i < samples.count; ++i) {
          const BilinearSample<T>& sample = samples.each[i];
          out[i] = sample.factor * sample.Value(sample.Read(pixels));
        }
      }
    });
  }

  void Differentiate(Run run, const T* grad, T* x, T* y, T* factor) const {
    ForEachRun(run, [&](const Samples& samples) {
      T sums[kRun][3] = {};
      for (int64_t plane = samples.plane; plane < samples.plane + plan_.planes_;
           ++plane) {
        const T* pixels = input_.data() + plane * pixels_;
        const T* grads = grad + plane * samples_ + samples.first;
        for (int64_t i = 0; i < samples.count; ++i) {
          const BilinearSample<T>& sample = samples.each[i];
          const std::array values = sample.Read(pixels);
          sums[i][0] += grads[i] * sample.SlopeX(values);
          sums[i][1] += grads[i] * sample.SlopeY(values);
          sums[i][2] += grads[i] * sample.Value(values);
        }
      }
      for (int64_t i = 0; i < samples.count; ++i) {
        x[samples.shift + i] = sums[i][0] * samples.each[i].factor;
        y[samples.shift + i] = sums[i][1] * samples.each[i].factor;
        if (factor != nullptr) factor[samples.shift + i] = sums[i][2];
      }
    });
  }

  // Accumulates the gradient of the input. Each plane belongs to one thread, so
  // no atomics are needed.
  void Spread(Run run, const T* grad, T* grad_input) const {
    const int64_t blocks = (plan_.planes_ + kPlanes - 1) / kPlanes;
    run.ForEach(all_groups_ * blocks, 4 * kPlanes * samples_, [&](int64_t job) {
      const int64_t group = job / blocks;
      const int64_t begin = group * plan_.planes_ + job % blocks * kPlanes;
      const int64_t end =
          std::min(begin + kPlanes, (group + 1) * plan_.planes_);
      std::fill_n(grad_input + begin * pixels_, (end - begin) * pixels_, 0);
      for (int64_t first = 0; first < samples_; first += kRun) {
        const Samples samples = Locate(group, first);
        for (int64_t plane = begin; plane < end; ++plane) {
          const T* grads = grad + plane * samples_ + first;
          for (int64_t i = 0; i < samples.count; ++i) {
            samples.each[i].Spread(grads[i] * samples.each[i].factor,
                                   grad_input + plane * pixels_);
          }
        }
      }
    });
  }

 private:
  static constexpr int64_t kRun = 256;
  static constexpr int64_t kPlanes = 32;

  struct Samples {
    int64_t plane;  // The group's first plane, counted over all images.
    int64_t first;  // The first sample's index within a plane.
    int64_t shift;  // The first sample's index in the shifts.
    int64_t count;
    BilinearSample<T> each[kRun];
  };

  Samples Locate(int64_t group, int64_t first) const {
    Samples samples;
    samples.plane = group * plan_.planes_;
    samples.first = first;
    samples.shift = group * samples_ + first;
    samples.count = std::min(kRun, samples_ - first);
    const auto unmoved = [&](int axis, int64_t window, int64_t place) {
      const WindowAxis& along = plan_.axes_[axis];
      return static_cast<T>(window * along.stride - along.before +
                            place * along.dilation);
    };
    const int64_t width = plan_.windows_[1];
    for (int64_t i = 0; i < samples.count; ++i) {
      const int64_t place = (first + i) / windows_;
      const int64_t window = (first + i) % windows_;
      const int64_t at = samples.shift + i;
      samples.each[i] = BilinearSample<T>::At(
          unmoved(1, window % width, place % plan_.kernel_[1]) + x_[at],
          unmoved(0, window / width, place / plan_.kernel_[1]) + y_[at],
          input_);
      samples.each[i].factor = factor_ == nullptr ? 1 : factor_[at];
    }
    return samples;
  }

  void ForEachRun(Run run, auto body) const {
    const int64_t runs = (samples_ + kRun - 1) / kRun;
    run.ForEach(all_groups_ * runs, 4 * kRun * plan_.planes_, [&](int64_t job) {
      body(Locate(job / runs, job % runs * kRun));
    });
  }

  Deformation plan_;
  View<const T> input_;
  const T* x_;
  const T* y_;
  const T* factor_;
  int64_t windows_;
  int64_t samples_;  // The samples in one plane.
  int64_t pixels_;
  int64_t all_groups_;  // The offset groups of all images together.
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_DETECTION_DEFORMATION_H_
