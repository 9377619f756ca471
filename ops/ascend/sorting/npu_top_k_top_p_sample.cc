// Chooses one token for each row of logits, after top-k, top-p and min-p
// filtering.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "core/plugin/kernel.h"
#include "core/plugin/math.h"
#include "core/plugin/simd/simd.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
namespace {

constexpr int64_t kMostTopK = 1024;

// The tokens of one row that are still in the running. They are sorted only as
// far as a filter reads, since few of a large vocabulary survive.
class Shortlist {
 public:
  Shortlist(Run run, int64_t size)
      : size_(size),
        tokens_(run.Scratch<Token>(size)),
        weights_(run.Scratch<float>(size)) {}

  void Load(const float* logits) {
    count_ = size_;
    sorted_ = 0;
    for (int64_t i = 0; i < size_; ++i) {
      // A NaN would break the order, so it counts as the greatest value.
      tokens_[i] = {std::isnan(logits[i]) ? INFINITY : logits[i],
                    static_cast<int32_t>(i)};
    }
  }

  void KeepBest(int64_t count) {
    SortUpTo(count);
    count_ = count;
  }

  // Works out each token's probability, among those that are left.
  void Weigh(const float* logits, bool is_logits) {
    if (count_ == size_) {
      std::copy_n(logits, size_, weights_);
      if (is_logits) Softmax(weights_, size_);
      return;
    }
    float values[kMostTopK];
    for (int64_t i = 0; i < count_; ++i) values[i] = tokens_[i].logit;
    if (is_logits) Softmax(values, count_);
    for (int64_t i = 0; i < count_; ++i) weights_[index(i)] = values[i];
  }

  // Keeps the best tokens until their probabilities reach `p`.
  void KeepMass(float p, int64_t guess) {
    double sum = 0;
    int64_t kept = 0;
    do {
      if (kept == sorted_) SortUpTo(std::min(count_, 4 * kept + guess));
      sum += weight(kept++);
    } while (kept < count_ && sum < p);
    count_ = kept;
  }

  void KeepNearBest(float share) {
    const float least =
        share * weight(Best([&](int64_t i) { return weight(i); }));
    Token* const end = std::remove_if(
        tokens_, tokens_ + count_,
        [&](Token token) { return weights_[token.index] < least; });
    count_ = std::max<int64_t>(end - tokens_, 1);
  }

  // Returns the first position with the greatest `score`.
  int64_t Best(auto score) const {
    int64_t best = 0;
    float most = score(0);
    for (int64_t i = 1; i < count_; ++i) {
      const float value = score(i);
      if (value > most) {
        most = value;
        best = i;
      }
    }
    return best;
  }

  // Returns the position at which the cumulative share reaches `unit`.
  int64_t AtShare(double unit) const {
    double total = 0;
    for (int64_t i = 0; i < count_; ++i) total += weight(i);
    double sum = 0;
    for (int64_t i = 0; i < count_; ++i) {
      sum += weight(i);
      if (sum > 0 && sum >= unit * total) return i;
    }
    return 0;
  }

  int64_t count() const { return count_; }
  int64_t index(int64_t position) const { return tokens_[position].index; }
  float weight(int64_t position) const { return weights_[index(position)]; }

 private:
  struct Token {
    friend bool operator<(Token a, Token b) {
      return a.logit > b.logit || (a.logit == b.logit && a.index < b.index);
    }

    float logit;
    int32_t index;
  };

  static void Softmax(float* values, int64_t count) {
    const float most = *std::max_element(values, values + count);
    ForEachVector<kLanesFor<float>>(count, [&](int64_t i, auto... rest) {
      const auto logits =
          Lanes<Simd, float>::Wrap(LoadLanes(values + i, rest...));
      StoreLanes(values + i, Exp(logits - most).value(), rest...);
    });
    double total = 0;
    for (int64_t i = 0; i < count; ++i) total += values[i];
    for (int64_t i = 0; i < count; ++i) values[i] /= static_cast<float>(total);
  }

  void SortUpTo(int64_t end) {
    if (end <= sorted_) return;
    // A heap rejects most tokens with one comparison, but only while it is
    // small.
    if (end <= kMostTopK) {
      std::partial_sort(tokens_ + sorted_, tokens_ + end, tokens_ + count_);
    } else {
      std::nth_element(tokens_ + sorted_, tokens_ + end, tokens_ + count_);
      std::sort(tokens_ + sorted_, tokens_ + end);
    }
    sorted_ = end;
  }

  int64_t size_;
  Token* tokens_;
  float* weights_;  // These are in the order of the vocabulary.
  int64_t count_ = 0;
  int64_t sorted_ = 0;
};

// Returns the random number in (0, 1) that belongs to `row`.
double DrawUnit(Run run, int64_t row) {
  uint32_t words[2];
  run.RandomBits(2 * row, 2, words);
  return (words[1] + (words[0] + 0.5) * 0x1p-32) * 0x1p-32;
}

struct SampleTokens {
  void operator()(Run run, View<int64_t> chosen, View<float> kept,
                  View<const float> logits, View<const int64_t> top_k,
                  View<const float> top_p, View<const float> min_p,
                  View<const float> q) const {
    const int64_t size = logits.size(1);
    run.ForRanges(logits.size(0), 8 * size, [&](int64_t begin, int64_t end) {
      Shortlist list(run, size);

      for (int64_t i = begin; i < end; ++i) {
        const float* const row = logits.row(i).data;
        const int64_t k = top_k.data()[i];
        const float share = min_p ? min_p.data()[i] : 0;
        list.Load(row);
        if (k >= 1 && k <= std::min(size, most_k)) list.KeepBest(k);
        list.Weigh(row, is_logits);
        if (top_p.data()[i] < 1) list.KeepMass(top_p.data()[i], guess);
        if (share >= 1) {
          list.KeepBest(1);
        } else if (share > 0) {
          list.KeepNearBest(share);
        }
        // `q` is indexed by a token's position among the survivors.
        const auto score = [&](int64_t j) {
          return q ? list.weight(j) / (std::abs(q.row(i)[j]) + eps)
                   : list.weight(j);
        };
        chosen.data()[i] = list.index(draws ? list.AtShare(DrawUnit(run, i))
                                            : list.Best(score));
        float* const out = kept.row(i).data;
        std::fill_n(out, size, is_logits ? -INFINITY : 0);
        for (int64_t j = 0; keeps && j < list.count(); ++j)
          out[list.index(j)] = row[list.index(j)];
      }
    });
  }

  int64_t most_k;
  int64_t guess;
  float eps;
  bool is_logits;
  bool keeps;
  bool draws;
};

struct TopKTopPSample {
  static constexpr auto kOp = "npu::npu_top_k_top_p_sample";
  static constexpr auto kSignature =
      "(Tensor logits, Tensor top_k, Tensor top_p, Tensor? q=None, "
      "float? eps=1e-8, bool? is_need_logits=False, int? top_k_guess=32, "
      "Tensor? min_ps=None, int? ks_max=1024, bool? input_is_logits=True, "
      "str? post_sample='qSample', Generator? generator=None) -> "
      "(Tensor, Tensor)";
  static constexpr auto kSizes = "[logits.size(0)], logits";
  static constexpr bool kRandom = true;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, logits);
    CARDLESS_ARGUMENT(Tensor, top_k);
    CARDLESS_ARGUMENT(Tensor, top_p);
    CARDLESS_ARGUMENT(Tensor, q);
    CARDLESS_ARGUMENT(std::optional<double>, eps);
    CARDLESS_ARGUMENT(std::optional<bool>, is_need_logits);
    CARDLESS_ARGUMENT(std::optional<int64_t>, top_k_guess);
    CARDLESS_ARGUMENT(Tensor, min_ps);
    CARDLESS_ARGUMENT(std::optional<int64_t>, ks_max);
    CARDLESS_ARGUMENT(std::optional<bool>, input_is_logits);
    CARDLESS_ARGUMENT(std::optional<Text>, post_sample);
    CARDLESS_ARGUMENT(Value, generator);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptRank(call, "logits", in.logits, 2);
    AcceptDtypes(call, "logits", in.logits, kFloats);
    AcceptNonEmpty(call, "logits", in.logits);
    const Shape sizes = in.logits.sizes();
    call.Check(sizes[1] <= INT32_MAX, "`logits` has too many columns");
    const auto per_row = [&](const char* name, Tensor tensor, DtypeSet dtypes,
                             Dtype dtype) {
      if (!tensor) return tensor;
      AcceptDtypes(call, name, tensor, dtypes);
      AcceptShape(call, name, tensor,
                  tensor.rank() == 2 ? Shape{sizes[0], 1} : Shape{sizes[0]});
      return call.Flatten(call.Cast(tensor, dtype));
    };
    if (in.post_sample) {
      AcceptWords(call, "post_sample", *in.post_sample,
                  {"qSample", "multiNomial", "None"});
    }
    const bool draws = in.post_sample && *in.post_sample == "multiNomial";
    // The vendor's wrapper does not pass on "None", so a `q` still counts then.
    const Tensor q = draws ? Tensor() : in.q;
    AcceptDtypes(call, "q", q, kFloats);
    AcceptShape(call, "q", q, sizes);
    const int64_t ks_max = in.ks_max.value_or(kMostTopK);
    AcceptRange(call, "ks_max", ks_max, 1);

    const SampleTokens kernel = {
        .most_k = (std::min(ks_max, kMostTopK) + 7) / 8 * 8,
        .guess = std::clamp<int64_t>(in.top_k_guess.value_or(32), 1, sizes[1]),
        .eps = static_cast<float>(in.eps.value_or(1e-8)),
        .is_logits = in.input_is_logits.value_or(true),
        .keeps = in.is_need_logits.value_or(false),
        .draws = draws};
    const Tensor chosen = call.Temporary(kCardlessI64, {sizes[0]});
    const Tensor kept = call.Temporary(kCardlessF32, sizes);
    LaunchAs({.is_random = draws}, call, kernel, Writes(chosen), Writes(kept),
             Reads(call.Reshape(call.Cast(in.logits, kCardlessF32), sizes)),
             Reads(per_row("top_k", in.top_k, kAnyIndex, kCardlessI64)),
             Reads(per_row("top_p", in.top_p, kFloats, kCardlessF32)),
             Reads(per_row("min_ps", in.min_ps, kFloats, kCardlessF32)),
             Reads(call.Cast(q, kCardlessF32)));
    return {chosen, kept};
  }
};

}  // namespace

CARDLESS_EXPORT(TopKTopPSample);

}  // namespace cardless
