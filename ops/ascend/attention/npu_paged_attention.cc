// ATB's attention for decoding.

#include <cstdint>
#include <optional>

#include "ops/ascend/attention/atb_attention.h"
#include "ops/ascend/attention/joined.h"

namespace cardless {
namespace {

constexpr char kPagedStart[] =
    "(Tensor query, Tensor key_cache, Tensor value_cache, int num_kv_heads, "
    "int num_heads, float scale_value, Tensor block_table, Tensor "
    "context_lens, ";

struct AtbPaged {
  static constexpr auto kOp = "atb::_npu_paged_attention";
  static constexpr char kEnd[] =
      "Tensor(a!) out, *, Tensor? workspace=None) -> ()";
  static constexpr auto kSignature = kJoined<kPagedStart, kEnd>;
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key_cache,
                   Tensor value_cache, int64_t key_heads, int64_t heads,
                   double scale, Tensor table, Tensor contexts, Tensor out,
                   Tensor /*workspace*/) {
    AtbProblem problem(call, query, heads, key_heads, scale);
    problem.SetCaches(key_cache, value_cache, table, contexts);
    problem.Write(out);
  }
};

struct AtbPagedWorkspace {
  static constexpr auto kOp = "atb::_npu_paged_attention_get_workspace";
  static constexpr char kEnd[] = "Tensor(a!) out) -> Tensor";
  static constexpr auto kSignature = kJoined<kPagedStart, kEnd>;
  static constexpr auto kSizes = "fixed()";

  static Tensor Plan(Call call, Tensor query, Tensor key_cache,
                     Tensor value_cache, int64_t key_heads, int64_t heads,
                     double scale, Tensor table, Tensor contexts,
                     Tensor /*out*/) {
    AtbProblem(call, query, heads, key_heads, scale)
        .SetCaches(key_cache, value_cache, table, contexts);
    return NoAtbWorkspace(call);
  }
};

struct Descale : Pointwise<2, Promote::kCommon, 1 << kCardlessF32> {
  static auto Apply(auto x, auto scale) { return x * scale; }
};

// The card also rounds the weights to int8 if the query is. They stay floats.
struct AtbPagedQuant {
  static constexpr auto kOp = "atb::_npu_paged_attention_quant";
  static constexpr char kEnd[] =
      "int quant_type, int outdata_type, Tensor k_descale, Tensor v_descale, "
      "Tensor(a!) out) -> ()";
  static constexpr auto kSignature = kJoined<kPagedStart, kEnd>;
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key_cache,
                   Tensor value_cache, int64_t key_heads, int64_t heads,
                   double scale, Tensor table, Tensor contexts,
                   int64_t quant_type, int64_t out_type, Tensor key_scale,
                   Tensor value_scale, Tensor out) {
    constexpr int64_t kOnline = 3;
    constexpr int64_t kAclHalf = 1;
    constexpr int64_t kAclBFloat16 = 27;
    NotImplementedIf(call, quant_type == 1 || quant_type == 2,
                     "`quant_type` 1 and 2");
    AcceptValues(call, "quant_type", quant_type, {kOnline});
    AcceptValues(call, "outdata_type", out_type, {kAclHalf, kAclBFloat16});
    AcceptDtypes(call, "out", out,
                 1 << (out_type == kAclHalf ? kCardlessF16 : kCardlessBF16));
    AcceptDtypes(call, "query", query, 1 << kCardlessI8);
    AcceptDtypeOf(call, "key_cache", key_cache, "query", query);
    AcceptDtypeOf(call, "value_cache", value_cache, "query", query);
    const auto by_head = [&](const char* name, Tensor factors) {
      AcceptDtypes(call, name, factors, kWideFloats);
      AcceptShape(call, name, factors, {heads});
      return call.Cast(factors, kCardlessF32).Unsqueeze(1);
    };

    AtbProblem problem(call, call.Cast(query, out.dtype()), heads, key_heads,
                       scale);
    problem.SetContexts(
        problem.OfCache("key_cache", key_cache, /*is_nz=*/false),
        problem.OfCache("value_cache", value_cache, /*is_nz=*/false), table,
        contexts);
    AtbProblem scaled = problem;
    scaled.inputs.query = Map<Descale>(
        call,
        {problem.inputs.query, by_head("k_descale", key_scale).Unsqueeze(1)});
    problem.Write(out, Map<Descale>(call, {scaled.Compute(kCardlessF32),
                                           by_head("v_descale", value_scale)}));
  }
};

constexpr char kPagedV2Start[] =
    "(Tensor query, Tensor key_cache, Tensor block_table, SymInt[] "
    "context_lens, *, Tensor? value_cache=None, Tensor? mask=None, int "
    "num_kv_heads=0, int num_heads=0, float scale_value=1.0, int mask_type=0, ";

AtbProblem PagedV2Problem(Call call, Tensor query, Tensor key_cache,
                          Tensor table, Value contexts, Tensor value_cache,
                          Tensor mask, int64_t key_heads, int64_t heads,
                          double scale, int64_t mask_type) {
  AcceptValues(call, "mask_type", mask_type, {0, kAtbAlibi});
  call.Check(!mask || mask_type == kAtbAlibi, "`mask` is only for mask_type 2");
  Require(call, "value_cache", value_cache, "always");
  AtbProblem problem(call, query, heads, key_heads, scale);
  problem.SetCaches(key_cache, value_cache, table, contexts);
  if (mask_type == kAtbAlibi) problem.AddAlibi(mask);
  return problem;
}

struct AtbPagedV2 {
  static constexpr auto kOp = "atb::_npu_paged_attention_v2.out";
  static constexpr char kEnd[] =
      "Tensor? workspace=None, Tensor(a!) out) -> Tensor(a!)";
  static constexpr auto kSignature = kJoined<kPagedV2Start, kEnd>;
  static constexpr auto kSizes = "out";

  static Tensor Plan(Call call, Tensor query, Tensor key_cache, Tensor table,
                     Value contexts, Tensor value_cache, Tensor mask,
                     int64_t key_heads, int64_t heads, double scale,
                     int64_t mask_type, Tensor /*workspace*/) {
    return PagedV2Problem(call, query, key_cache, table, contexts, value_cache,
                          mask, key_heads, heads, scale, mask_type)
        .Write(call.Destination());
  }
};

struct AtbPagedV2Workspace {
  static constexpr auto kOp = "atb::_npu_paged_attention_v2_get_workspace";
  static constexpr auto kSignature =
      kJoined<kPagedV2Start, AtbPagedWorkspace::kEnd>;
  static constexpr auto kSizes = "fixed()";

  static Tensor Plan(Call call, Tensor query, Tensor key_cache, Tensor table,
                     Value contexts, Tensor value_cache, Tensor mask,
                     int64_t key_heads, int64_t heads, double scale,
                     int64_t mask_type, Tensor /*out*/) {
    PagedV2Problem(call, query, key_cache, table, contexts, value_cache, mask,
                   key_heads, heads, scale, mask_type);
    return NoAtbWorkspace(call);
  }
};

// The values are the first features of the keys.
struct AtbPagedMla {
  static constexpr auto kOp = "atb::_npu_paged_attention_mla";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key_cache, int num_kv_heads, int num_heads, float "
      "scale_value, Tensor block_table, Tensor context_lens, int "
      "mla_vheadsize, Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor cache, int64_t key_heads,
                   int64_t heads, double scale, Tensor table, Tensor contexts,
                   int64_t features, Tensor out) {
    AtbProblem problem(call, query, heads, key_heads, scale);
    AcceptDtypeOf(call, "key_cache", cache, "query", query);
    const Tensor key = problem.OfCache("key_cache", cache, /*is_nz=*/false);
    AcceptRange(call, "mla_vheadsize", features, 1, key.size(3));
    problem.SetContexts(key, key.Narrow(3, 0, features), table, contexts);
    problem.Write(out);
  }
};

constexpr char kSplitFuseStart[] =
    "(Tensor query, Tensor key_cache, Tensor value_cache, Tensor block_table, "
    "Tensor context_lens, Tensor mask, Tensor seq_len, int num_kv_heads, int "
    "num_heads, float scale_value, ";

struct AtbSplitFuse {
  static constexpr auto kOp = "atb::_npu_paged_attention_splitfuse";
  static constexpr char kEnd[] = "Tensor(a!) out) -> ()";
  static constexpr auto kSignature = kJoined<kSplitFuseStart, kEnd>;
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key_cache,
                   Tensor value_cache, Tensor table, Tensor contexts,
                   Tensor mask, Tensor lengths, int64_t key_heads,
                   int64_t heads, double scale, Tensor out) {
    AtbProblem problem(call, query, heads, key_heads, scale, lengths);
    problem.SetCaches(key_cache, value_cache, table, contexts);
    problem.AddMaskByToken(mask);
    problem.Write(out);
  }
};

struct AtbSplitFuseV2 {
  static constexpr auto kOp = "atb::_npu_paged_attention_splitfuse_v2";
  static constexpr char kEnd[] = "*, int? mask_type=5, Tensor(a!) out) -> ()";
  static constexpr auto kSignature = kJoined<kSplitFuseStart, kEnd>;
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key_cache,
                   Tensor value_cache, Tensor table, Tensor contexts,
                   Tensor mask, Tensor lengths, int64_t key_heads,
                   int64_t heads, double scale,
                   std::optional<int64_t> mask_type, Tensor out) {
    constexpr int64_t kCompressed = 5;
    AcceptValues(call, "mask_type", mask_type.value_or(kCompressed),
                 {kCompressed});
    AtbProblem problem(call, query, heads, key_heads, scale, lengths);
    problem.SetCaches(key_cache, value_cache, table, contexts);
    problem.SetCompressedMask(mask);
    problem.Write(out);
  }
};

}  // namespace

CARDLESS_EXPORT(AtbPaged, AtbPagedWorkspace, AtbPagedQuant, AtbPagedV2,
                AtbPagedV2Workspace, AtbPagedMla, AtbSplitFuse, AtbSplitFuseV2);

}  // namespace cardless
