// The vendor's own random operators, apart from dropout.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <utility>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct SimExponential : OnFloats<1> {
  static constexpr auto kOp = "npu::npu_sim_exponential_";
  static constexpr auto kSignature =
      "(Tensor(a!) self, float lambd=1, *, Generator? generator=None) -> "
      "Tensor(a!)";
  static constexpr auto kSizes = "self";
  static constexpr bool kRandom = true;
  static auto Apply(auto unit, auto rate) { return -Log(unit) / rate; }

  static Tensor Plan(Call call, Tensor self, double rate, Value /*generator*/) {
    AcceptDtypes(call, "self", self, kFloats);
    call.Check(
        rate > 0,
        "npu_sim_exponential_ expects lambd > 0.0, but found lambd=", rate);
    const auto kernel = [](Run run, View<float> units) {
      run.ForRanges(units.numel(), 8, [&](int64_t begin, int64_t end) {
        constexpr int64_t kBatch = 1024;
        uint32_t words[kBatch];
        for (int64_t first = begin; first < end; first += kBatch) {
          const int64_t count = std::min(kBatch, end - first);
          run.RandomBits(first, count, words);
          // An odd numerator keeps the value away from both 0 and 1.
          for (int64_t i = 0; i < count; ++i) {
            units.data()[first + i] =
                static_cast<float>(static_cast<int32_t>(words[i] >> 8 | 1)) *
                0x1p-24F;
          }
        }
      });
    };
    const Tensor units = call.Temporary(kCardlessF32, self.sizes());
    LaunchRandom(call, kernel, Writes(units));
    return Map<SimExponential>(call, {units, rate},
                               call.Result(0, self.dtype(), self.sizes()));
  }
};

// Returns the coordinates of `count` set elements, and which rows hold one. If
// there are no more than that, all are returned in their order.
struct RandomChoiceWithMask {
  static constexpr auto kOp = "npu::npu_random_choice_with_mask";
  static constexpr auto kSignature =
      "(Tensor x, int count=256, int seed=0, int seed2=0) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "[count, x.dim()], [count]";
  static constexpr bool kRandom = true;

  static std::array<Tensor, 2> Plan(Call call, Tensor x, int64_t count,
                                    int64_t seed, int64_t seed2) {
    AcceptDtypes(call, "x", x, kBools);
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
    AcceptRange(call, "count", count, 1, INT32_MAX);
    // Only a call without seeds draws from the device's generator.
    const bool is_seeded = seed != 0 || seed2 != 0;
    const auto kernel = [=, sizes = x.sizes()](Run run, View<int32_t> out,
                                               View<bool> valid,
                                               View<const bool> flags) {
      const int64_t size = flags.numel();
      auto* const places = run.Scratch<int64_t>(size + 1);
      int64_t found = 0;
      for (int64_t i = 0; i < size; ++i) {
        places[found] = i;
        found += flags.data()[i];
      }
      uint32_t words[] = {static_cast<uint32_t>(seed),
                          static_cast<uint32_t>(seed2)};
      if (!is_seeded) run.RandomBits(0, 2, words);
      std::mt19937_64 engine(uint64_t{words[1]} << 32 | words[0]);
      for (int64_t i = 0; i < count; ++i) {
        if (found > count)
          std::swap(places[i], places[i + engine() % (found - i)]);
        valid.data()[i] = i < found;
        int64_t place = i < found ? places[i] : 0;
        for (int dim = sizes.size() - 1; dim >= 0; --dim) {
          const int64_t extent = std::max<int64_t>(sizes[dim], 1);
          out.row(i)[dim] = static_cast<int32_t>(place % extent);
          place /= extent;
        }
      }
    };
    const Tensor out = call.Temporary(kCardlessI32, {count, x.rank()});
    const Tensor valid = call.Temporary(kCardlessBool, {count});
    LaunchAs({.is_random = !is_seeded}, call, kernel, Writes(out),
             Writes(valid), Reads(call.Flatten(x)));
    return {out, valid};
  }
};

}  // namespace

CARDLESS_EXPORT(SimExponential, RandomChoiceWithMask);

}  // namespace cardless
