// A depthwise causal convolution over sequences whose earlier tokens are in a
// cache, which it updates. It serves speculative decoding and prefix caching.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/joined.h"
#include "ops/ascend/linear_attention/sequences.h"
#include "ops/lib/attention/scores.h"

namespace cardless {
namespace {

constexpr char kCachedConvOptions[] =
    " conv_states, *, Tensor? query_start_loc=None, Tensor? "
    "cache_indices=None, Tensor? initial_state_mode=None, Tensor? bias=None, "
    "Tensor? num_accepted_tokens=None, str? activation=\"None\", int? "
    "pad_slot_id=-1, int? run_mode=0, int? residual_connection=0, int? "
    "max_query_len=-1, Tensor? num_computed_tokens=None, Tensor? "
    "block_idx_first_scheduled_token=None, Tensor? "
    "block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None, int? "
    "block_size=128, str? conv_mode=\"default\") -> ";

struct CachedConvOptions {
  int64_t sequences;
  int64_t padding_line;
  int64_t block_size;
  bool adds_input;
  // Whether outputs are zero until the window is full, as in Pangu.
  bool needs_full_window;
};

// `x` and `y` are [tokens, channels], and `lines` has a row for each sequence.
// The last three vectors are present with prefix caching.
struct CachedConvTensors {
  View<const char> x, weight, states, y;
  View<const int32_t> starts, lines, accepted, computed, first_block,
      last_block, initial_block;
};

// Convolves a strip of the channels. It takes the sequences in order, since
// they may share lines of the cache.
class CachedConv {
 public:
  static constexpr int64_t kStrip = 512;

  CachedConv(Run run, const CachedConvOptions& options,
             const CachedConvTensors& t, int64_t first)
      : run_(run),
        options_(options),
        t_(t),
        first_(first),
        width_(std::min(kStrip, t.x.size(1) - first)),
        taps_(t.weight.size(0)),
        room_(t.states.size(1)),
        weights_(run.Scratch<float>((2 * taps_ + room_ + 1) * kStrip)),
        window_(weights_ + taps_ * kStrip),
        history_(window_ + taps_ * kStrip),
        row_(history_ + room_ * kStrip) {
    for (int64_t i = 0; i < taps_; ++i)
      LoadRow(Strip(t.weight), i, weights_ + i * kStrip);
  }

  // Returns false after an error.
  bool Compute(int64_t i) {
    const int64_t tokens = t_.x.size(0);
    const int64_t each = tokens / options_.sequences;
    start_ = t_.starts ? t_.starts.data()[i] : i * each;
    const int64_t end = t_.starts ? t_.starts.data()[i + 1] : start_ + each;
    if (!IsInRange(run_, "query_start_loc", start_, 0, tokens) ||
        !IsInRange(run_, "query_start_loc", end, start_, tokens))
      return false;
    length_ = end - start_;
    if (length_ == 0) return true;
    const auto block = [&](View<const int32_t> blocks) -> int64_t {
      return blocks ? blocks.data()[i] : 0;
    };
    const int64_t initial = block(t_.initial_block);
    const int64_t last = block(t_.last_block);
    const int64_t columns = t_.lines ? t_.lines.size(1) : 1;
    if (!IsInRange(run_, "initial_state_idx", initial, 0, columns - 1))
      return false;
    if (Line(i, initial) == options_.padding_line) return true;
    if (!IsInRange(run_, "block_idx_last_scheduled_token", last, 0,
                   columns - 1) ||
        !IsInRange(run_, "block_idx_first_scheduled_token",
                   block(t_.first_block), 0, last) ||
        !LoadHistory(i, Line(i, initial)) ||
        !Save(Line(i, last), length_, std::min(room_, past_ + length_)))
      return false;
    const int64_t computed = t_.computed ? t_.computed.data()[i] : taps_;
    // Each earlier block gets the tokens that come before its end.
    const int64_t size = options_.block_size;
    for (int64_t at = block(t_.first_block); at < last; ++at) {
      const int64_t boundary =
          ((computed + length_ - 1) / size - (last - at - 1)) * size - computed;
      if (!IsInRange(run_, "block_idx_first_scheduled_token", at,
                     boundary < 0 ? at + 1 : 0, last) ||
          !Save(Line(i, at), boundary, taps_ - 1))
        return false;
    }
    Convolve(options_.needs_full_window ? taps_ - 1 - computed : 0);
    return true;
  }

 private:
  CardlessMatrix Strip(Layout tensor, int64_t line = 0) const {
    return ColumnsOf(MatrixAt(tensor, line * tensor.stride(0)), first_, width_);
  }
  int64_t Line(int64_t i, int64_t block) const {
    return t_.lines ? t_.lines.row(i)[block] : i;
  }
  bool HasLine(int64_t line) const {
    return IsInRange(run_, "cache_indices", line, 0, t_.states.size(0) - 1);
  }

  // A negative position is a token before the sequence.
  void Load(int64_t position, float* to) const {
    if (position >= 0) return LoadRow(Strip(t_.x), start_ + position, to);
    std::copy_n(history_ + (past_ + position) * kStrip, width_, to);
  }

  // The rows after the accepted tokens hold speculations that were rejected.
  bool LoadHistory(int64_t i, int64_t line) {
    if (t_.computed && !IsInRange(run_, "num_computed_tokens",
                                  t_.computed.data()[i], 0, INT32_MAX))
      return false;
    past_ = taps_ - 1;
    if (t_.computed && t_.computed.data()[i] == 0) {
      std::fill_n(history_, past_ * kStrip, 0);
      return true;
    }
    const int64_t most = room_ - past_ + 1;
    const int64_t accepted =
        t_.accepted && most > 1 ? t_.accepted.data()[i] : most;
    if (!HasLine(line) ||
        !IsInRange(run_, "num_accepted_tokens", accepted, 1, most))
      return false;
    past_ += accepted - 1;
    for (int64_t row = 0; row < past_; ++row)
      LoadRow(Strip(t_.states, line), row, history_ + row * kStrip);
    return true;
  }

  // Stores the `count` tokens before `end` in the last rows of a line.
  bool Save(int64_t line, int64_t end, int64_t count) const {
    if (!HasLine(line)) return false;
    for (int64_t back = count; back > 0; --back) {
      Load(end - back, row_);
      StoreRow(Strip(t_.states, line), room_ - back, row_);
    }
    return true;
  }

  // The window is a ring, so each token is widened only once.
  void Convolve(int64_t zeros) const {
    const auto in_window = [&](int64_t position) {
      return window_ + (position + taps_) % taps_ * kStrip;
    };
    for (int64_t at = 1 - taps_; at < length_; ++at) {
      Load(at, in_window(at));
      if (at < 0) continue;
      float* const sums = row_;
      const int64_t width = width_;
      std::fill_n(sums, width, 0);
      for (int64_t tap = 0; tap < taps_ && at >= zeros; ++tap) {
        const float* const x = in_window(at + 1 - taps_ + tap);
        const float* const weight = weights_ + tap * kStrip;
        for (int64_t j = 0; j < width; ++j) sums[j] += x[j] * weight[j];
      }
      if (const float* const x = in_window(at); options_.adds_input) {
        for (int64_t j = 0; j < width; ++j) sums[j] += x[j];
      }
      StoreRow(Strip(t_.y), start_ + at, sums);
    }
  }

  Run run_;
  const CachedConvOptions& options_;
  const CachedConvTensors& t_;
  int64_t first_;
  int64_t width_;
  int64_t taps_;
  int64_t room_;
  float* weights_;
  float* window_;
  float* history_;
  float* row_;
  // The current sequence, and the number of tokens in its history.
  int64_t start_ = 0;
  int64_t length_ = 0;
  int64_t past_ = 0;
};

struct CachedConvArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, x);
  CARDLESS_ARGUMENT(Tensor, weight);
  CARDLESS_ARGUMENT(Tensor, conv_states);
  CARDLESS_ARGUMENT(Tensor, query_start_loc);
  CARDLESS_ARGUMENT(Tensor, cache_indices);
  CARDLESS_ARGUMENT(Tensor, num_accepted_tokens);
  CARDLESS_ARGUMENT(std::optional<int64_t>, pad_slot_id);
  CARDLESS_ARGUMENT(std::optional<int64_t>, residual_connection);
  CARDLESS_ARGUMENT(Tensor, num_computed_tokens);
  CARDLESS_ARGUMENT(Tensor, block_idx_first_scheduled_token);
  CARDLESS_ARGUMENT(Tensor, block_idx_last_scheduled_token);
  CARDLESS_ARGUMENT(Tensor, initial_state_idx);
  CARDLESS_ARGUMENT(std::optional<int64_t>, block_size);
  CARDLESS_ARGUMENT(std::optional<Text>, conv_mode);
  // This only helps the card to divide the work.
  CARDLESS_ARGUMENT(Value, max_query_len);
  // The card ignores these four, and a rule reports them.
  CARDLESS_ARGUMENT(Tensor, initial_state_mode);
  CARDLESS_ARGUMENT(Tensor, bias);
  CARDLESS_ARGUMENT(Value, activation);
  CARDLESS_ARGUMENT(Value, run_mode);
};

// Returns the output. A sequence that is skipped keeps its input if
// `keeps_skipped`, and gets zeros otherwise.
Tensor ConvolveCached(Call call, const CachedConvArguments& in,
                      bool keeps_skipped) {
  AcceptDtypes(call, "x", in.x, kSequenceDtypes);
  AcceptRanks(call, "x", in.x, 2, 3);
  AcceptNonEmpty(call, "x", in.x);
  const int64_t channels = in.x.size(-1);
  AcceptDtypeOf(call, "weight", in.weight, "x", in.x);
  AcceptRank(call, "weight", in.weight, 2);
  AcceptNonEmpty(call, "weight", in.weight);
  AcceptShape(call, "weight", in.weight, {in.weight.size(0), channels});
  AcceptDtypeOf(call, "conv_states", in.conv_states, "x", in.x);
  AcceptRank(call, "conv_states", in.conv_states, 3);
  AcceptShape(
      call, "conv_states", in.conv_states,
      {in.conv_states.size(0),
       std::max(in.conv_states.size(1), in.weight.size(0) - 1), channels});
  if (in.x.rank() == 2)
    Require(call, "query_start_loc", in.query_start_loc, "for packed tokens");
  const Tensor starts =
      IntegerVector(call, "query_start_loc", in.query_start_loc, 2);
  const CachedConvOptions options = {
      starts ? starts.size(0) - 1 : in.x.size(0), in.pad_slot_id.value_or(-1),
      in.block_size.value_or(128), in.residual_connection == 1,
      in.conv_mode && *in.conv_mode == "pangu"};
  AcceptRange(call, "residual_connection", in.residual_connection.value_or(0),
              0, 1);
  const bool caches_prefixes =
      static_cast<bool>(in.block_idx_last_scheduled_token);
  if (caches_prefixes) {
    AcceptRange(call, "block_size", options.block_size, 1, INT32_MAX);
    Require(call, "cache_indices", in.cache_indices, "for prefix caching");
  }
  const auto vector = [&](const char* name, Tensor tensor, bool is_needed) {
    if (is_needed) Require(call, name, tensor, "for prefix caching or 'pangu'");
    return Reads(IntegerVector(call, name, tensor, options.sequences));
  };
  const auto of_blocks = [&](const char* name, Tensor tensor) {
    if (!caches_prefixes)
      AcceptOnlyNone(call, name, tensor,
                     "without `block_idx_last_scheduled_token`");
    return vector(name, tensor, caches_prefixes);
  };
  AcceptDtypes(call, "cache_indices", in.cache_indices, kAnyIndex);
  AcceptRank(call, "cache_indices", in.cache_indices, caches_prefixes ? 2 : 1);
  Tensor lines = call.Cast(in.cache_indices, kCardlessI32);
  if (lines) {
    AcceptRange(call, "the length of cache_indices", lines.size(0),
                options.sequences);
    if (!caches_prefixes) lines = lines.Unsqueeze(1);
  }

  const Shape sizes = {in.x.numel() / channels, channels};
  const Tensor x = in.x.rank() == 2 ? in.x : call.Reshape(in.x, sizes);
  const Tensor y = call.Temporary(x.dtype(), sizes);
  keeps_skipped ? call.Copy(y, x) : Fill<kSequenceDtypes>(call, y, 0);
  const auto kernel = [options](Run run, auto... views) {
    const CachedConvTensors t = {views...};
    constexpr int64_t kStrip = CachedConv::kStrip;
    run.ForEach((t.x.size(1) + kStrip - 1) / kStrip, t.x.size(0) * kStrip,
                [&](int64_t strip) {
                  CachedConv conv(run, options, t, strip * kStrip);
                  for (int64_t i = 0; i < options.sequences; ++i) {
                    if (!conv.Compute(i)) return;
                  }
                });
  };
  Launch(call, kernel, Reads(x), Reads(in.weight), Updates(in.conv_states),
         Updates(y), Reads(starts), Reads(lines),
         vector("num_accepted_tokens", in.num_accepted_tokens, false),
         vector("num_computed_tokens", in.num_computed_tokens,
                caches_prefixes || options.needs_full_window),
         of_blocks("block_idx_first_scheduled_token",
                   in.block_idx_first_scheduled_token),
         of_blocks("block_idx_last_scheduled_token",
                   in.block_idx_last_scheduled_token),
         of_blocks("initial_state_idx", in.initial_state_idx));
  return call.Reshape(y, in.x.sizes());
}

struct FusedCausalConv1d {
  static constexpr auto kOp = "npu::npu_fused_causal_conv1d";
  static constexpr char kStart[] = "(Tensor x, Tensor weight, Tensor(a!)";
  static constexpr char kEnd[] = "Tensor";
  static constexpr auto kSignature = kJoined<kStart, kCachedConvOptions, kEnd>;
  static constexpr auto kSizes = "x";

  static Tensor Plan(Call call, const CachedConvArguments& in) {
    return ConvolveCached(call, in, /*keeps_skipped=*/false);
  }
};

struct FusedCausalConv1dV2 {
  static constexpr auto kOp = "npu::npu_fused_causal_conv1d_v2";
  static constexpr char kStart[] = "(Tensor(a!) x, Tensor weight, Tensor(b!)";
  static constexpr char kEnd[] = "()";
  static constexpr auto kSignature = kJoined<kStart, kCachedConvOptions, kEnd>;
  static constexpr auto kSizes = "()";

  static void Plan(Call call, const CachedConvArguments& in) {
    call.Copy(in.x, ConvolveCached(call, in, /*keeps_skipped=*/true));
  }
};

}  // namespace

CARDLESS_EXPORT(FusedCausalConv1d, FusedCausalConv1dV2);

}  // namespace cardless
