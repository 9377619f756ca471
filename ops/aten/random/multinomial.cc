#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/random/stream.h"

namespace cardless {
namespace {

struct Category {
  double key;
  int64_t index;
};

// Sets the key of each category to the cumulative sum of the weights. Fails the
// run and returns false if the weights are not a valid distribution.
template <typename T>
bool Accumulate(Run run, Row<const T> weights, int64_t size,
                Category* categories) {
  double sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    const double weight = weights[i];
    if (weight < 0 || !__builtin_isfinite(weight)) {
      run.Fail(
          kCardlessRuntimeError,
          "probability tensor contains either `inf`, `nan` or element < 0: ",
          weight);
      return false;
    }
    sum += weight;
    categories[i] = {sum, i};
  }
  if (sum > 0) return true;
  run.Fail(kCardlessRuntimeError,
           "invalid multinomial distribution (sum of probabilities <= 0)");
  return false;
}

void DrawIndependently(RandomStream<>& stream, const Category* categories,
                       int64_t size, int64_t* samples, int64_t count) {
  const double total = categories[size - 1].key;
  for (int64_t i = 0; i < count; ++i) {
    const double point = stream.Unit() * total;
    // The test for 0 skips leading categories of weight 0 when `point` has
    // underflowed.
    const auto is_before = [point](const Category& c) {
      return c.key < point || c.key == 0;
    };
    samples[i] =
        std::partition_point(categories, categories + size, is_before)->index;
  }
}

// Samples without replacement. Each key is a weight divided by an exponential
// draw, and the `count` greatest keys win.
void DrawDistinct(Category* categories, int64_t size, int64_t* samples,
                  int64_t count) {
  std::partial_sort(
      categories, categories + count, categories + size,
      [](const Category& a, const Category& b) { return a.key > b.key; });
  for (int64_t i = 0; i < count; ++i) samples[i] = categories[i].index;
}

struct Multinomial {
  static constexpr auto kOp = "aten::multinomial";
  static Tensor Plan(Call call, Tensor self, int64_t count, bool replacement,
                     Value /*generator*/) {
    call.Check(self.rank() == 1 || self.rank() == 2,
               "prob_dist must be 1 or 2 dim");
    call.Check(
        IsFloat(self.dtype()),
        "multinomial only supports floating-point dtypes for input, got: ",
        self.dtype());
    const Tensor out = call.Destination();
    if (out)
      call.Check(out.dtype() == kCardlessI64,
                 "multinomial expects Long tensor out, got: ", out.dtype());
    call.Check(count > 0, "cannot sample n_sample <= 0 samples");
    const int64_t size = self.size(-1);
    call.Check(replacement || count <= size,
               "cannot sample n_sample > prob_dist.size(-1) samples without "
               "replacement");
    call.Check(size > 0, "cannot sample from no categories");
    call.Check(size <= 1 << 24, "number of categories cannot exceed 2^24");

    const Tensor result = call.Result(
        0, kCardlessI64, self.sizes().First(self.rank() - 1) + Shape{count});
    const Tensor weights = call.Cast(self, LaneType(self.dtype()));
    const bool is_independent = replacement || count == 1;
    call.Dispatch<kWideFloats>(weights.dtype(), [&]<typename T>() {
      const auto kernel = [=](Run run, View<const T> weights,
                              View<int64_t> result) {
        const int64_t draws = is_independent ? count : size;
        run.ForRanges(
            weights.rows(), size + 32 * draws, [&](int64_t begin, int64_t end) {
              auto* categories = run.Scratch<Category>(size);
              RandomStream stream(run, begin * draws);
              for (int64_t i = begin; i < end; ++i) {
                const Row<const T> row = weights.row(i);
                int64_t* samples = result.row(i).data;
                if (!Accumulate(run, row, size, categories)) {
                  // The samples may be used as indices before the error is
                  // raised, so they have to be valid.
                  std::fill_n(samples, count, 0);
                } else if (is_independent) {
                  DrawIndependently(stream, categories, size, samples, count);
                } else {
                  for (int64_t j = 0; j < size; ++j)
                    categories[j].key = row[j] / -__builtin_log(stream.Unit());
                  DrawDistinct(categories, size, samples, count);
                }
              }
            });
      };
      LaunchRandom(call, kernel, Reads(weights), Writes(result));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Multinomial);

}  // namespace cardless
