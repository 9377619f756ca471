// Makes small square matrices doubly stochastic, by a softmax and then by
// normalizing their columns and rows in turn.
//
// For the gradient, each step saves its result and its divisors. Both are flat,
// ordered by matrix and then by step, with rows padded to 8 values.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

constexpr int kPaddedRow = 8;

// A matrix whose padding is zero, so that whole rows can be vectorized.
struct SmallSquare {
  using Line = std::array<float, kPaddedRow>;

  SmallSquare(const float* values, int64_t n, int64_t stride) : n(n) {
    for (int64_t i = 0; i < n; ++i)
      std::copy_n(values + i * stride, n, rows[i].begin());
  }

  void Store(float* values, int64_t width) const {
    for (int64_t i = 0; i < n; ++i)
      std::copy_n(rows[i].begin(), width, values + i * width);
  }

  // Odd steps work on columns, and even ones on rows.
  Line Sums(int64_t step) const {
    Line sums = {};
    for (int64_t i = 0; i < n; ++i) {
      if (step % 2 == 1) {
        for (int j = 0; j < kPaddedRow; ++j) sums[j] += rows[i][j];
      } else {
        for (int64_t j = 0; j < n; ++j) sums[i] += rows[i][j];
      }
    }
    return sums;
  }

  // Calls `body(element, i, j, line)`, where `line` is the element's column or
  // row, whichever `step` works on.
  void ForEach(int64_t step, auto body) {
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j)
        body(rows[i][j], i, j, step % 2 == 1 ? j : i);
    }
  }

  int64_t n;
  Line rows[kPaddedRow] = {};
};

// Checks the matrices, and returns them in float32 as [count, n, n].
Tensor AcceptSquares(Call call, const char* name, Tensor x) {
  AcceptRanks(call, name, x, 3, 4);
  AcceptDtypes(call, name, x, 1 << kCardlessF32);
  const int64_t n = x.size(-1);
  const Shape leading = x.sizes().First(x.rank() - 2);
  AcceptShape(call, name, x, leading + Shape{n, n});
  AcceptNonEmpty(call, name, x);
  NotImplementedIf(call, n > kPaddedRow, "matrices with more than 8 rows");
  return call.Reshape(x, {leading.Product(), n, n});
}

struct MhcSinkhorn {
  static constexpr auto kOp = "npu::npu_mhc_sinkhorn";
  static constexpr auto kSignature =
      "(Tensor x, *, float eps=1e-6, SymInt num_iters=20, int out_flag=0) -> "
      "(Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "x: npu_mhc_sinkhorn_backward(grad0, result1, result2)";
  static constexpr auto kSizes =
      "lines = 2 * num_iters * prod(x.shape[:-2]) * 8\n"
      "x, [lines * x.size(-1)], [lines]";

  static std::array<Tensor, 3> Plan(Call call, Tensor x, double given_eps,
                                    int64_t num_iters, int64_t out_flag) {
    const Tensor squares = AcceptSquares(call, "x", x);
    AcceptRange(call, "num_iters", num_iters, 1, INT16_MAX);
    AcceptValues(call, "out_flag", out_flag, {0, 1});
    const int64_t n = x.size(-1);
    const int64_t steps = 2 * num_iters;
    const auto eps = static_cast<float>(given_eps);
    const auto kernel = [=](Run run, View<float> out, View<float> norms,
                            View<float> divisors, View<const float> softmax) {
      run.ForEach(softmax.size(0), steps * n * n, [&](int64_t t) {
        SmallSquare y(softmax.data() + t * n * n, n, n);
        y.ForEach(0, [&](float& value, auto...) { value += eps; });
        for (int64_t step = 0; step < steps; ++step) {
          SmallSquare::Line sums = {};
          if (step > 0) {
            sums = y.Sums(step);
            for (float& sum : sums) sum += eps;
            y.ForEach(step, [&](float& value, int64_t, int64_t, int64_t line) {
              value /= sums[line];
            });
          }
          if (!norms) continue;
          const int64_t saved = (t * steps + step) * kPaddedRow;
          y.Store(norms.data() + saved * n, kPaddedRow);
          std::ranges::copy(sums, divisors.data() + saved);
        }
        y.Store(out.data() + t * n * n, n);
      });
    };
    const int64_t lines = steps * squares.size(0) * kPaddedRow;
    std::array<Tensor, 3> results = {call.Temporary(kCardlessF32, x.sizes())};
    if (out_flag == 1) {
      results[1] = call.Temporary(kCardlessF32, {lines * n});
      results[2] = call.Temporary(kCardlessF32, {lines});
    }
    Launch(call, kernel, Writes(results[0]), Writes(results[1]),
           Writes(results[2]),
           Reads(Invoke(call, "aten::_softmax", squares, 2, false)));
    return results;
  }
};

struct MhcSinkhornBackward {
  static constexpr auto kOp = "npu::npu_mhc_sinkhorn_backward";
  static constexpr auto kSignature =
      "(Tensor grad_y, Tensor norm, Tensor sum) -> Tensor";
  static constexpr auto kSizes = "grad_y";

  static Tensor Plan(Call call, Tensor grad, std::optional<Tensor> norm,
                     std::optional<Tensor> sum) {
    if (!norm || !sum) {
      call.Fail(kCardlessRuntimeError,
                "the gradient of npu_mhc_sinkhorn needs `out_flag=1`");
    }
    const Tensor squares = AcceptSquares(call, "grad_y", grad);
    const int64_t n = grad.size(-1);
    const int64_t per_step = squares.size(0) * kPaddedRow;
    const int64_t steps = 2 * std::max<int64_t>(sum->numel() / per_step / 2, 1);
    AcceptDtypeOf(call, "norm", *norm, "grad_y", grad);
    AcceptDtypeOf(call, "sum", *sum, "grad_y", grad);
    AcceptShape(call, "sum", call.Flatten(*sum), {steps * per_step});
    AcceptShape(call, "norm", call.Flatten(*norm), {steps * per_step * n});
    const auto kernel = [=](Run run, View<float> out, View<const float> grads,
                            View<const float> norms,
                            View<const float> divisors) {
      run.ForEach(grads.size(0), steps * n * n, [&](int64_t t) {
        SmallSquare g(grads.data() + t * n * n, n, n);
        for (int64_t step = steps - 1; step >= 0; --step) {
          const int64_t saved = (t * steps + step) * kPaddedRow;
          SmallSquare y(norms.data() + saved * n, n, kPaddedRow);
          if (step == 0) {
            // A softmax sums to 1, so the excess is the `eps` that was added.
            const SmallSquare::Line sums = y.Sums(0);
            y.ForEach(0, [&](float& value, int64_t i, auto...) {
              value -= (sums[i] - 1) / static_cast<float>(n);
            });
          }
          SmallSquare::Line dots = {};
          g.ForEach(step, [&](float value, int64_t i, int64_t j, int64_t line) {
            dots[line] += value * y.rows[i][j];
          });
          g.ForEach(step,
                    [&](float& value, int64_t i, int64_t j, int64_t line) {
                      value -= dots[line];
                      value = step == 0 ? value * y.rows[i][j]
                                        : value / divisors.data()[saved + line];
                    });
        }
        g.Store(out.data() + t * n * n, n);
      });
    };
    const Tensor out = call.Temporary(kCardlessF32, grad.sizes());
    Launch(call, kernel, Writes(out), Reads(squares),
           Reads(call.Flatten(*norm)), Reads(call.Flatten(*sum)));
    return out;
  }
};

}  // namespace

CARDLESS_EXPORT(MhcSinkhorn, MhcSinkhornBackward);

}  // namespace cardless
