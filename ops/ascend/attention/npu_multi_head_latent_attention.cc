// ATB's decoding for DeepSeek, whose cache of latents is both keys and values.

#include <array>
#include <cstdint>
#include <optional>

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

// The forms of npu_multi_head_latent_attention that have `return_lse`.
template <typename Form, typename... Workspace>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): never constructed.
struct LatentForm {
  static auto Plan(Call call, Tensor query, Tensor query_rope, Tensor cache,
                   Tensor key_rope, Tensor table, Value contexts, int64_t heads,
                   double scale, int64_t key_heads, bool wants_logsumexp,
                   Tensor mask, Value query_lengths, Tensor key_scale,
                   Tensor value_scale, std::optional<Text> mask_type,
                   std::optional<Text> calc_type,
                   std::optional<Text> cache_mode, Workspace... /*workspace*/) {
    const int masking =
        mask_type
            ? AcceptWords(call, "mask_type", *mask_type,
                          {"undefined", "mask_type_spec", "mask_type_free"})
            : 0;
    const int calculation =
        calc_type ? AcceptWords(call, "calc_type", *calc_type,
                                {"calc_type_undefined", "calc_type_ring",
                                 "calc_type_spec"})
                  : 0;
    const int caching =
        cache_mode ? AcceptWords(call, "cache_mode", *cache_mode,
                                 {"krope_ctkv", "nzcache", "int8_nzcache"})
                   : 0;
    NotImplementedIf(
        call,
        masking != 0 || calculation == 2 || mask || !query_lengths.is_none(),
        "`mask`, `mask_type`, `qseqlen` and 'calc_type_spec'");
    NotImplementedIf(call, caching == 2 || key_scale || value_scale,
                     "'int8_nzcache', `qk_descale` and `pv_descale`");
    AcceptHeads(call, "q_headnum", heads, "kv_headnum", key_heads);
    AcceptDtypeOf(call, "ctkv", cache, "q_nope", query);
    AtbProblem problem(call, query, heads, key_heads, scale);
    const bool is_nz = caching == 1;
    const Tensor latents = problem.OfCache("ctkv", cache, is_nz);
    problem.SetContexts(latents, latents, table, contexts);
    problem.SetRope(call, "q_rope",
                    problem.OfTokens("q_rope", query_rope, heads), "k_rope",
                    problem.OfCache("k_rope", key_rope, is_nz));
    return Form::Serve(call, problem, /*is_ring=*/calculation == 1,
                       wants_logsumexp);
  }
};

// There is a logsumexp only for 'calc_type_ring'.
struct LatentResults {
  static std::array<Tensor, 2> Serve(Call call, const AtbProblem& problem,
                                     bool is_ring, bool wants_logsumexp) {
    const Dtype dtype = problem.inputs.query.dtype();
    const Tensor exact =
        is_ring ? call.Temporary(kCardlessF32, problem.RowSizes() + Shape{1})
                : Tensor();
    Tensor output = problem.Compute(dtype, exact);
    if (call.Destination(0))
      output = problem.Write(call.Destination(0), output);
    const Tensor given = call.Destination(1);
    if (!is_ring || !(given || wants_logsumexp)) return {output, given};
    AcceptDtypes(call, "lse", given, kFloats);
    AcceptShape(call, "lse", given, problem.RowSizes());
    return {output,
            call.Copy(given ? given : call.Temporary(dtype, problem.RowSizes()),
                      exact.Arrange({0, 1, 2}))};
  }
};

struct LatentLse : LatentForm<LatentResults, Tensor> {
  static constexpr auto kOp = "atb::npu_multi_head_latent_attention.lse";
  static constexpr char kEnd[] =
      ", Tensor? workspace=None) -> (Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentFlag, kLatentOptions, kEnd>;
  static constexpr auto kSizes =
      "[q_nope.size(0), q_headnum, fixed(*q_nope.shape[1:])], [q_nope.size(0), "
      "q_headnum, 1]";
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

struct LatentWorkspace : LatentForm<LatentWorkspace> {
  static constexpr auto kOp =
      "atb::_npu_multi_head_latent_attention_get_workspace.lse";
  static constexpr char kEnd[] = ") -> Tensor";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentFlag, kLatentOptions, kEnd>;
  static constexpr auto kSizes = "fixed()";

  static Tensor Serve(Call call, const AtbProblem& /*problem*/,
                      bool /*is_ring*/, bool /*wants_logsumexp*/) {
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

  static Tensor Plan(Call call, Tensor query, Tensor query_rope, Tensor cache,
                     Tensor key_rope, Tensor table, Value contexts,
                     int64_t heads, double scale, int64_t key_heads,
                     Tensor mask, Value query_lengths, Tensor key_scale,
                     Tensor value_scale, std::optional<Text> mask_type,
                     std::optional<Text> calc_type,
                     std::optional<Text> cache_mode) {
    return LatentLse::Plan(
        call, query, query_rope, cache, key_rope, table, contexts, heads, scale,
        key_heads, /*wants_logsumexp=*/false, mask, query_lengths, key_scale,
        value_scale, mask_type, calc_type, cache_mode, {})[0];
  }
};

struct LatentOut : Latent {
  static constexpr auto kOp = "atb::npu_multi_head_latent_attention.out";
  static constexpr char kEnd[] = ", Tensor(a!) output) -> Tensor(a!)";
  static constexpr auto kSignature =
      kJoined<kLatentStart, kLatentOptions, kEnd>;
  static constexpr auto kSizes = "output";
};

}  // namespace

CARDLESS_EXPORT(Latent, LatentOut, LatentLse, LatentLseOut, LatentWorkspace);

}  // namespace cardless
