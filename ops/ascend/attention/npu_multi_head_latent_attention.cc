// ATB's operators for DeepSeek's multi-head latent attention. In decoding, one
// cache of latent vectors serves as both the keys and the values. In prefill,
// the keys come a chunk at a time.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "ops/ascend/attention/atb_attention.h"
#include "ops/ascend/attention/joined.h"

namespace cardless {
namespace {

constexpr char kLatentStart[] =
    "(Tensor q_nope, Tensor q_rope, Tensor ctkv, Tensor k_rope, Tensor "
    "block_tables, SymInt[] context_lens, int q_headnum, float qk_scale, int "
    "kv_headnum, ";
constexpr char kLatentFlag[] = "bool return_lse, ";
constexpr char kLatentOptions[] =
    "*, Tensor? mask=None, SymInt[]? qseqlen=None, Tensor? qk_descale=None, "
    "Tensor? pv_descale=None, str? mask_type=None, str? calc_type=None, str? "
    "cache_mode=None";

struct LatentArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, q_nope);
  CARDLESS_ARGUMENT(Tensor, q_rope);
  CARDLESS_ARGUMENT(Tensor, ctkv);
  CARDLESS_ARGUMENT(Tensor, k_rope);
  CARDLESS_ARGUMENT(Tensor, block_tables);
  CARDLESS_ARGUMENT(Value, context_lens);
  CARDLESS_ARGUMENT(int64_t, q_headnum);
  CARDLESS_ARGUMENT(double, qk_scale);
  CARDLESS_ARGUMENT(int64_t, kv_headnum);
  CARDLESS_ARGUMENT(Tensor, mask);
  CARDLESS_ARGUMENT(Value, qseqlen);
  CARDLESS_ARGUMENT(Tensor, qk_descale);
  CARDLESS_ARGUMENT(Tensor, pv_descale);
  CARDLESS_ARGUMENT(std::optional<Text>, mask_type);
  CARDLESS_ARGUMENT(std::optional<Text>, calc_type);
  CARDLESS_ARGUMENT(std::optional<Text>, cache_mode);
};

struct LatentLseArguments : LatentArguments {
  CARDLESS_ARGUMENT(bool, return_lse);
};

AtbProblem LatentProblem(Call call, const LatentArguments& in) {
  const int masking =
      in.mask_type
          ? AcceptWords(call, "mask_type", *in.mask_type,
                        {"undefined", "mask_type_spec", "mask_type_free"})
          : 0;
  const int calculation =
      in.calc_type ? AcceptWords(call, "calc_type", *in.calc_type,
                                 {"calc_type_undefined", "calc_type_ring",
                                  "calc_type_spec"})
                   : 0;
  const int caching =
      in.cache_mode ? AcceptWords(call, "cache_mode", *in.cache_mode,
                                  {"krope_ctkv", "nzcache", "int8_nzcache"})
                    : 0;
  NotImplementedIf(
      call,
      masking != 0 || calculation == 2 || in.mask || !in.qseqlen.is_none(),
      "`mask`, `mask_type`, `qseqlen` and 'calc_type_spec'");
  NotImplementedIf(call, caching == 2 || in.qk_descale || in.pv_descale,
                   "'int8_nzcache', `qk_descale` and `pv_descale`");
  AcceptHeads(call, "q_headnum", in.q_headnum, "kv_headnum", in.kv_headnum);
  AcceptDtypeOf(call, "ctkv", in.ctkv, "q_nope", in.q_nope);
  AtbProblem problem(call, in.q_nope, in.q_headnum, in.kv_headnum, in.qk_scale);
  const bool is_nz = caching == 1;
  const Tensor latents = problem.OfCache("ctkv", in.ctkv, is_nz);
  problem.SetContexts(latents, latents, in.block_tables, in.context_lens);
  problem.SetRope(call, "q_rope",
                  problem.OfTokens("q_rope", in.q_rope, in.q_headnum), "k_rope",
                  problem.OfCache("k_rope", in.k_rope, is_nz));
  return problem;
}

// Returns the output and the logsumexp. The card computes the logsumexp only
// for 'calc_type_ring'.
std::array<Tensor, 2> LatentAttention(Call call, const LatentArguments& in,
                                      bool wants_logsumexp) {
  const AtbProblem problem = LatentProblem(call, in);
  const bool is_ring = in.calc_type && *in.calc_type == "calc_type_ring";
  const Dtype dtype = problem.inputs.query.dtype();
  const Tensor exact =
      is_ring ? call.Temporary(kCardlessF32, problem.RowSizes() + Shape{1})
              : Tensor();
  Tensor output = problem.Compute(dtype, exact);
  if (call.Destination(0)) output = problem.Write(call.Destination(0), output);
  const Tensor given = call.Destination(1);
  if (!is_ring || !(given || wants_logsumexp)) return {output, given};
  AcceptDtypes(call, "lse", given, kFloats);
  AcceptShape(call, "lse", given, problem.RowSizes());
  return {output,
          call.Copy(given ? given : call.Temporary(dtype, problem.RowSizes()),
                    exact.Arrange({0, 1, 2}))};
}

struct LatentLse {
  static constexpr auto kOp = "atb::npu_multi_head_latent_attention.lse";
  static constexpr char kEnd[] =
      ", Tensor? workspace=None) -> (Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentFlag, kLatentOptions, kEnd>;
  static constexpr auto kSizes =
      "[q_nope.size(0), q_headnum, fixed(*q_nope.shape[1:])], [q_nope.size(0), "
      "q_headnum, 1]";

  struct Arguments : LatentLseArguments {
    CARDLESS_ARGUMENT(Tensor, workspace);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    return LatentAttention(call, in, in.return_lse);
  }
};

struct LatentLseOut : LatentLse {
  static constexpr auto kOp = "atb::npu_multi_head_latent_attention.lse_out";
  static constexpr char kEnd[] =
      ", Tensor? workspace=None, Tensor(a!) output, Tensor(b!) lse) -> "
      "(Tensor(a!), Tensor(b!))";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentFlag, kLatentOptions, kEnd>;
  static constexpr auto kSizes = "output, lse";
};

struct LatentWorkspace {
  static constexpr auto kOp =
      "atb::_npu_multi_head_latent_attention_get_workspace.lse";
  static constexpr char kEnd[] = ") -> Tensor";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentFlag, kLatentOptions, kEnd>;
  static constexpr auto kSizes = "fixed()";

  static Tensor Plan(Call call, const LatentLseArguments& in) {
    LatentProblem(call, in);
    return NoAtbWorkspace(call);
  }
};

struct Latent {
  static constexpr auto kOp = "atb::npu_multi_head_latent_attention";
  static constexpr char kEnd[] = ") -> Tensor";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentOptions, kEnd>;
  static constexpr auto kSizes =
      "[q_nope.size(0), q_headnum, fixed(*q_nope.shape[1:])]";

  static Tensor Plan(Call call, const LatentArguments& in) {
    return LatentAttention(call, in, /*wants_logsumexp=*/false)[0];
  }
};

struct LatentOut : Latent {
  static constexpr auto kOp = "atb::npu_multi_head_latent_attention.out";
  static constexpr char kEnd[] = ", Tensor(a!) output) -> Tensor(a!)";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentOptions, kEnd>;
  static constexpr auto kSizes = "output";
};

constexpr char kRingStart[] =
    "(Tensor q_nope, Tensor q_rope, Tensor k_nope, Tensor k_rope, Tensor "
    "value, Tensor mask, Tensor seqlen, int head_num, int kv_head_num, *, "
    "Tensor? pre_out=None, Tensor? prev_lse=None, float qk_scale=1, str? "
    "kernel_type=None, str? mask_type=None, str? input_layout=None, str? "
    "calc_type=None";

struct RingLatent {
  static constexpr auto kOp = "atb::npu_ring_mla";
  static constexpr char kEnd[] = ") -> (Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kRingStart, kEnd>;
  static constexpr auto kSizes =
      "[q_nope.size(0), head_num, fixed(*value.shape[1:])], [head_num, "
      "q_nope.size(0)]";
  static constexpr auto kHostArguments = "seqlen";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, q_nope);
    CARDLESS_ARGUMENT(Tensor, q_rope);
    CARDLESS_ARGUMENT(Tensor, k_nope);
    CARDLESS_ARGUMENT(Tensor, k_rope);
    CARDLESS_ARGUMENT(Tensor, value);
    CARDLESS_ARGUMENT(Tensor, mask);
    CARDLESS_ARGUMENT(Tensor, seqlen);
    CARDLESS_ARGUMENT(int64_t, head_num);
    CARDLESS_ARGUMENT(int64_t, kv_head_num);
    CARDLESS_ARGUMENT(Tensor, pre_out);
    CARDLESS_ARGUMENT(Tensor, prev_lse);
    CARDLESS_ARGUMENT(double, qk_scale);
    CARDLESS_ARGUMENT(std::optional<Text>, kernel_type);
    CARDLESS_ARGUMENT(std::optional<Text>, mask_type);
    CARDLESS_ARGUMENT(std::optional<Text>, input_layout);
    CARDLESS_ARGUMENT(std::optional<Text>, calc_type);
  };

  static AtbProblem Problem(Call call, const Arguments& in) {
    // cardless computes both kernel types in fp32.
    if (in.kernel_type)
      AcceptWords(call, "kernel_type", *in.kernel_type,
                  {"kernel_type_default", "kernel_type_high_precision"});
    if (in.input_layout)
      AcceptWords(call, "input_layout", *in.input_layout, {"type_bsnd"});
    AcceptDtypes(call, "seqlen", in.seqlen, kAnyIndex);
    AcceptRanks(call, "seqlen", in.seqlen, 1, 2);
    AcceptNonEmpty(call, "seqlen", in.seqlen);
    const int64_t samples = in.seqlen.size(-1);
    if (in.seqlen.rank() == 2)
      AcceptShape(call, "seqlen", in.seqlen, {2, samples});
    const Tensor lengths = Upload(call, in.seqlen);
    const int64_t key_heads = AcceptHeads(call, "head_num", in.head_num,
                                          "kv_head_num", in.kv_head_num);
    AtbProblem problem(call, in.q_nope, in.head_num, key_heads, in.qk_scale,
                       lengths.Narrow(0, 0, samples));
    problem.SetOwnKeys(in.k_nope, in.value);
    problem.keys.values = lengths.Narrow(0, lengths.size(0) - samples, samples);
    problem.SetRope(call, "q_rope",
                    problem.OfTokens("q_rope", in.q_rope, in.head_num),
                    "k_rope", problem.OfTokens("k_rope", in.k_rope, key_heads));
    if (in.mask_type && AcceptWords(call, "mask_type", *in.mask_type,
                                    {"no_mask", "mask_type_triu"}) == 1) {
      // The triangle may be repeated for each sample.
      AcceptNonEmpty(call, "mask", in.mask);
      problem.SetCompressedMask(in.mask.rank() == 3 ? in.mask.Arrange({1, 2})
                                                    : in.mask);
      // Unlike ATB's other operators, this one puts the triangle at the first
      // key, as the vendor's test of it shows.
      problem.options.band.aligns_ends = false;
    }
    return problem;
  }

  // Merges the output and the logsumexp with those of the earlier chunks.
  static std::array<Tensor, 2> Merge(Call call, const Arguments& in,
                                     Tensor output, Tensor logsumexp) {
    Require(call, "pre_out", in.pre_out, "for 'calc_type_default'");
    Require(call, "prev_lse", in.prev_lse, "for 'calc_type_default'");
    AcceptDtypeOf(call, "pre_out", in.pre_out, "q_nope", in.q_nope);
    AcceptShape(call, "pre_out", in.pre_out, output.sizes());
    AcceptLike(call, "prev_lse", in.prev_lse, "softmax_lse",
               logsumexp.Arrange({1, 0}));
    const Shape rows = {logsumexp.numel(), output.size(2)};
    const TensorList sums(call, 2);
    const TensorList outputs(call, 2);
    sums.Set(0, call.Flatten(in.prev_lse.Arrange({1, 0})));
    sums.Set(1, call.Flatten(logsumexp));
    outputs.Set(0, call.Reshape(call.Cast(in.pre_out, kCardlessF32), rows));
    outputs.Set(1, call.Reshape(output, rows));
    const auto [merged, sum] =
        Invoke<2>(call, "npu::npu_attention_update", sums, outputs, 1);
    return {call.Reshape(merged, output.sizes()),
            call.Reshape(sum, logsumexp.sizes())};
  }

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const AtbProblem problem = Problem(call, in);
    const Tensor sums =
        call.Temporary(kCardlessF32, {in.q_nope.size(0), in.head_num, 1});
    std::array results = {problem.Compute(kCardlessF32, sums),
                          sums.Arrange({0, 1})};
    if (in.calc_type &&
        AcceptWords(call, "calc_type", *in.calc_type,
                    {"calc_type_first_ring", "calc_type_default"}) == 1)
      results = Merge(call, in, results[0], results[1]);
    const Tensor by_head = results[1].Arrange({1, 0});
    if (!call.Destination(0))
      return {
          call.Cast(results[0], in.q_nope.dtype()),
          call.Copy(call.Result(1, kCardlessF32, by_head.sizes()), by_head)};
    AcceptLike(call, "softmax_lse", call.Destination(1), "a logsumexp",
               by_head);
    return {problem.Write(call.Destination(0), results[0]),
            call.Copy(call.Destination(1), by_head)};
  }
};

struct RingLatentOut : RingLatent {
  static constexpr auto kOp = "atb::npu_ring_mla.out";
  static constexpr char kEnd[] =
      ", Tensor(a!) output, Tensor(b!) softmax_lse) -> (Tensor(a!), "
      "Tensor(b!))";
  static constexpr auto kSignature = kJoined<kRingStart, kEnd>;
  static constexpr auto kSizes = "output, softmax_lse";
};

}  // namespace

CARDLESS_EXPORT(Latent, LatentOut, LatentLse, LatentLseOut, LatentWorkspace,
                RingLatent, RingLatentOut);

}  // namespace cardless
