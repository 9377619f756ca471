// The gated delta rule of Qwen3-Next's linear attention. For each token, a
// head's state S of [value features, key features] becomes
//   S = decay * S;  S += beta * (value - S key) key^T
// and the output is S (scale * query).

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/joined.h"
#include "ops/ascend/linear_attention/sequences.h"
#include "ops/lib/attention/scores.h"

namespace cardless {
namespace {

struct DeltaTensors {
  Layout query, key, value, beta, g, gk, states, output;
};

// One head's state in fp32. Its sizes are padded with zeros, so that the loops
// need no tails.
class DeltaState {
 public:
  DeltaState(Run run, const DeltaTensors& tensors, float scale)
      : t_(tensors),
        scale_(scale),
        rows_(Padded(t_.value.size(2), kRows)),
        pitch_(Padded(t_.key.size(2), kLanes)),
        state_(run.Scratch<float>((rows_ + 3) * pitch_ + 2 * rows_)),
        query_(state_ + rows_ * pitch_),
        key_(query_ + pitch_),
        decays_(key_ + pitch_),
        value_(decays_ + pitch_),
        output_(value_ + rows_) {}

  void Load(int64_t slot, int64_t head) const {
    std::fill(state_, output_, 0);
    const CardlessMatrix saved = Saved(slot, head);
    for (int64_t i = 0; i < saved.rows; ++i)
      LoadRow(saved, i, state_ + i * pitch_);
  }

  void Store(int64_t slot, int64_t head) const {
    const CardlessMatrix saved = Saved(slot, head);
    for (int64_t i = 0; i < saved.rows; ++i)
      StoreRow(saved, i, state_ + i * pitch_);
  }

  void Step(int64_t token, int64_t head) const {
    const auto of_token = [&](Layout tensor) {
      return MatrixAt(tensor, token * tensor.stride(0));
    };
    const auto number = [&](Layout tensor) {
      return View<const float>(tensor.abi()).row(token)[head];
    };
    const int64_t key_head = head / (t_.value.size(1) / t_.key.size(1));
    LoadRow(of_token(t_.query), key_head, query_);
    LoadRow(of_token(t_.key), key_head, key_);
    LoadRow(of_token(t_.value), head, value_);
    const float decay = t_.g ? __builtin_expf(number(t_.g)) : 1;
    if (t_.gk) {
      LoadRow(of_token(t_.gk), head, decays_);
      for (int64_t j = 0; j < pitch_; j += kLanes)
        StoreLanes(decays_ + j,
                   Exp(Scores<float>::Load(decays_ + j)).value() * decay);
    } else {
      std::fill_n(decays_, t_.key.size(2), decay);
    }
    const float beta = number(t_.beta);
    for (int64_t i = 0; i < rows_; i += kRows) Update(i, beta);
    StoreScaled(RowsOf(of_token(t_.output), head, 1), output_,
                [&](int64_t) { return scale_; });
  }

 private:
  using Vector = Register<float>;
  static constexpr int kLanes = kLanesFor<float>;
  // This many rows of the state share the loads of the key and the query.
  static constexpr int kRows = 4;

  static int64_t Padded(int64_t size, int64_t step) {
    return (size + step - 1) / step * step;
  }
  static float Total(Vector lanes) {
    return FoldLanes(lanes, [](auto a, auto b) { return a + b; });
  }

  CardlessMatrix Saved(int64_t slot, int64_t head) const {
    return MatrixAt(t_.states,
                    slot * t_.states.stride(0) + head * t_.states.stride(1));
  }

  void Update(int64_t first, float beta) const {
    const int64_t pitch = pitch_;
    float* const rows = state_ + first * pitch;
    const float* const query = query_;
    const float* const key = key_;
    const float* const decays = decays_;
    Vector sums[kRows] = {};
    for (int64_t j = 0; j < pitch; j += kLanes) {
      const Vector k = LoadLanes(key + j) * LoadLanes(decays + j);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i)
        sums[i] = Simd::Fma<float>(LoadLanes(rows + i * pitch + j), k, sums[i]);
    }
    Vector deltas[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      deltas[i] = Simd::Constant((value_[first + i] - Total(sums[i])) * beta);
      sums[i] = Vector{};
    }
    for (int64_t j = 0; j < pitch; j += kLanes) {
      const Vector k = LoadLanes(key + j);
      const Vector q = LoadLanes(query + j);
      const Vector decay = LoadLanes(decays + j);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        float* const at = rows + i * pitch + j;
        const Vector s = Simd::Fma<float>(deltas[i], k, LoadLanes(at) * decay);
        StoreLanes(at, s);
        sums[i] = Simd::Fma<float>(s, q, sums[i]);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) output_[first + i] = Total(sums[i]);
  }

  DeltaTensors t_;
  float scale_;
  int64_t rows_;
  int64_t pitch_;
  float* state_;
  float* query_;
  float* key_;
  float* decays_;
  float* value_;
  float* output_;
};

// With `slots`, the state after each token is stored in that token's slot, and
// a sequence resumes from the slot of its last accepted token. Without them,
// each sequence has one state.
struct DeltaSequences {
  bool Check(Run run, int64_t tokens, int64_t states) const {
    for (int64_t i = 0, at = 0; i < lengths.size(0); ++i) {
      const int64_t length = lengths.data()[i];
      if (!IsInRange(run, "actual_seq_lengths", length, 0, tokens - at) ||
          (accepted && length > 0 &&
           !IsInRange(run, "num_accepted_tokens", accepted.data()[i], 1,
                      length)))
        return false;
      for (const int64_t end = at + length; at < end; ++at) {
        if (slots && !IsInRange(run, "ssm_state_indices", slots.data()[at], 0,
                                states - 1))
          return false;
      }
    }
    return true;
  }

  // The sequences go in order, since they might name the same slot.
  void Scan(const DeltaState& state, int64_t head) const {
    for (int64_t i = 0, at = 0; i < lengths.size(0); ++i) {
      const int64_t end = at + lengths.data()[i];
      if (at == end) continue;
      const int64_t resumed = at + (accepted ? accepted.data()[i] - 1 : 0);
      state.Load(slots ? slots.data()[resumed] : i, head);
      for (; at < end; ++at) {
        state.Step(at, head);
        if (slots) state.Store(slots.data()[at], head);
      }
      if (!slots) state.Store(i, head);
    }
  }

  View<const int32_t> lengths;
  View<const int32_t> slots;
  View<const int32_t> accepted;
};

struct DeltaArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Tensor, beta);
  CARDLESS_ARGUMENT(std::optional<double>, scale);
  CARDLESS_ARGUMENT(Tensor, actual_seq_lengths);
  CARDLESS_ARGUMENT(Tensor, g);
};

// Updates `states`, and returns the output. A token of no sequence gets zeros.
Tensor DeltaRule(Call call, const DeltaArguments& in, const char* states_name,
                 Tensor states, Tensor gk = {}, Tensor slots = {},
                 Tensor accepted = {}) {
  call.Check(in.scale.has_value(), "`scale` is None, but is needed");
  Require(call, "beta", in.beta, "by the delta rule");
  Require(call, "actual_seq_lengths", in.actual_seq_lengths,
          "to tell the sequences apart");
  AcceptDtypes(call, "query", in.query, kSequenceDtypes);
  AcceptRank(call, "query", in.query, 3);
  AcceptNonEmpty(call, "query", in.query);
  AcceptLike(call, "key", in.key, "query", in.query);
  AcceptDtypeOf(call, "value", in.value, "query", in.query);
  AcceptRank(call, "value", in.value, 3);
  AcceptNonEmpty(call, "value", in.value);
  AcceptMultiple(call, "value", in.value, 1, in.key.size(1));
  const Shape gates = {in.query.size(0), in.value.size(1)};
  const Shape state = {gates[1], in.value.size(2), in.key.size(2)};
  const int64_t sequences = in.actual_seq_lengths.numel();
  const auto accept = [&](const char* name, Tensor tensor, const Shape& sizes) {
    AcceptDtypes(call, name, tensor, kSequenceDtypes);
    AcceptShape(call, name, tensor, sizes);
    return tensor;
  };
  accept("value", in.value, gates + Shape{state[1]});
  AcceptRank(call, states_name, states, 4);
  accept(states_name, states,
         Shape{slots ? states.size(0) : sequences} + state);

  const Tensor output = Fill<kSequenceDtypes>(
      call, call.Result(0, in.value.dtype(), in.value.sizes()), 0);
  const auto kernel = [scale = static_cast<float>(in.scale.value_or(0))](
                          Run run, View<const int32_t> lengths,
                          View<const int32_t> slots,
                          View<const int32_t> accepted, auto... views) {
    const DeltaTensors t = {Layout(views)...};
    const DeltaSequences batch = {lengths, slots, accepted};
    if (!batch.Check(run, t.query.size(0), t.states.size(0))) return;
    run.ForRanges(
        t.value.size(1),
        Shape{t.key.size(0), t.key.size(2), t.value.size(2)}.Product(),
        [&](int64_t begin, int64_t end) {
          const DeltaState state(run, t, scale);
          for (int64_t head = begin; head < end; ++head)
            batch.Scan(state, head);
        });
  };
  Launch(call, kernel,
         Reads(IntegerVector(call, "actual_seq_lengths", in.actual_seq_lengths,
                             0)),
         Reads(IntegerVector(call, "ssm_state_indices", slots, gates[0])),
         Reads(IntegerVector(call, "num_accepted_tokens", accepted, sequences)),
         Reads(in.query), Reads(in.key), Reads(in.value),
         Reads(call.Cast(accept("beta", in.beta, gates), kCardlessF32)),
         Reads(call.Cast(accept("g", in.g, gates), kCardlessF32)),
         Reads(accept("gk", gk, gates + Shape{state[2]})), Updates(states),
         Updates(output));
  return output;
}

Tensor CopyOfStates(Call call, Tensor states) {
  return call.Copy(call.Result(1, states.dtype(), states.sizes()), states);
}

constexpr char kRecurrentOptions[] =
    " state, *, Tensor? beta=None, float? scale=None, Tensor? "
    "actual_seq_lengths=None, Tensor? ssm_state_indices=None, Tensor? "
    "num_accepted_tokens=None, Tensor? g=None, Tensor? gk=None) -> ";

struct RecurrentDeltaArguments : DeltaArguments {
  CARDLESS_ARGUMENT(Tensor, state);
  CARDLESS_ARGUMENT(Tensor, ssm_state_indices);
  CARDLESS_ARGUMENT(Tensor, num_accepted_tokens);
  CARDLESS_ARGUMENT(Tensor, gk);

  Tensor Update(Call call, Tensor states) const {
    Require(call, "ssm_state_indices", ssm_state_indices, "to find the states");
    return DeltaRule(call, *this, "state", states, gk, ssm_state_indices,
                     num_accepted_tokens);
  }
};

struct RecurrentDeltaRule {
  static constexpr auto kOp = "npu::npu_recurrent_gated_delta_rule";
  static constexpr char kStart[] =
      "(Tensor query, Tensor key, Tensor value, Tensor(a!)";
  static constexpr char kEnd[] = "Tensor";
  static constexpr auto kSignature = kJoined<kStart, kRecurrentOptions, kEnd>;
  static constexpr auto kSizes = "value";

  static Tensor Plan(Call call, const RecurrentDeltaArguments& in) {
    return in.Update(call, in.state);
  }
};

struct RecurrentDeltaRuleFunctional {
  static constexpr auto kOp = "npu::npu_recurrent_gated_delta_rule_functional";
  static constexpr char kStart[] =
      "(Tensor query, Tensor key, Tensor value, Tensor";
  static constexpr char kEnd[] = "(Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kStart, kRecurrentOptions, kEnd>;
  static constexpr auto kSizes = "value, state";

  static std::array<Tensor, 2> Plan(Call call,
                                    const RecurrentDeltaArguments& in) {
    const Tensor states = CopyOfStates(call, in.state);
    return {in.Update(call, states), states};
  }
};

// The card works in chunks to use its matrix unit. On a CPU the recurrence
// needs fewer operations.
struct ChunkDeltaRule {
  static constexpr auto kOp = "npu::npu_chunk_gated_delta_rule";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, *, Tensor? beta=None, Tensor? "
      "initial_state=None, Tensor? actual_seq_lengths=None, float? scale=None, "
      "Tensor? g=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "value, initial_state";

  struct Arguments : DeltaArguments {
    CARDLESS_ARGUMENT(Tensor, initial_state);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    Require(call, "initial_state", in.initial_state, "by the delta rule");
    const Tensor states = CopyOfStates(call, in.initial_state);
    return {DeltaRule(call, in, "initial_state", states), states};
  }
};

}  // namespace

CARDLESS_EXPORT(RecurrentDeltaRule, RecurrentDeltaRuleFunctional,
                ChunkDeltaRule);

}  // namespace cardless
