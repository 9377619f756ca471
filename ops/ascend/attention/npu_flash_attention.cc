// ATB's attention operators for prefill. On the card, `kernel_type` trades
// precision for speed. cardless computes precisely for each of its values.

#include <cstdint>
#include <optional>

#include "ops/ascend/attention/atb_attention.h"
#include "ops/ascend/attention/joined.h"

namespace cardless {
namespace {

void RefuseMaskByHead(Call call, Tensor mask, int64_t mask_type) {
  NotImplementedIf(call,
                   mask_type >= kAtbSlopes && mask && mask.rank() == 3 &&
                       mask.size(2) == 128,
                   "a compressed `mask` of [heads, length, 128]");
}

// The arguments of the operators in which a prompt attends to itself.
struct AtbPromptArguments : AtbArguments {
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Value, seq_len);
};

AtbProblem SelfAttention(Call call, const AtbPromptArguments& in) {
  AtbProblem problem(call, in, in.seq_len);
  problem.SetOwnKeys(in.key, in.value);
  return problem;
}

struct AtbFlash {
  static constexpr auto kOp = "atb::_npu_flash_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seq_len, "
      "float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> "
      "()";
  static constexpr auto kSizes = "()";
  static constexpr auto kHostArguments = "seq_len";

  struct Arguments : WithOut<AtbPromptArguments> {
    CARDLESS_ARGUMENT(Tensor, mask);
  };

  static void Plan(Call call, const Arguments& in) {
    AtbProblem problem = SelfAttention(call, in);
    problem.AddMask(in.mask);
    problem.Write(in.out);
  }
};

struct AtbFlashUnpad {
  static constexpr auto kOp = "atb::_npu_flash_attention_unpad";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor seq_len, float "
      "scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";
  static constexpr auto kHostArguments = "seq_len";

  static void Plan(Call call, const WithOut<AtbPromptArguments>& in) {
    SelfAttention(call, in).Write(in.out);
  }
};

struct AtbFlashUnpadV2 {
  static constexpr auto kOp = "atb::_npu_flash_attention_unpad_v2";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor seq_len, float "
      "scale_value, int num_heads, int num_kv_heads, *, int? kernel_type=0, "
      "Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";
  static constexpr auto kHostArguments = "seq_len";

  struct Arguments : WithOut<AtbPromptArguments> {
    CARDLESS_ARGUMENT(std::optional<int64_t>, kernel_type);
  };

  static void Plan(Call call, const Arguments& in) {
    AcceptRange(call, "kernel_type", in.kernel_type.value_or(0), 0, 2);
    AtbFlashUnpad::Plan(call, in);
  }
};

struct AtbFlashV2 {
  static constexpr auto kOp = "atb::_npu_flash_attention_v2.out";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, SymInt[] seq_len, *, Tensor? "
      "mask=None, Tensor? slopes=None, int kernel_type=0, int mask_type=2, "
      "float scale_value=1, int num_heads=0, int num_kv_heads=0, Tensor(a!) "
      "out) -> Tensor(a!)";
  static constexpr auto kSizes = "out";

  struct Arguments : AtbPromptArguments {
    CARDLESS_ARGUMENT(Tensor, mask);
    CARDLESS_ARGUMENT(Tensor, slopes);
    CARDLESS_ARGUMENT(int64_t, kernel_type);
    CARDLESS_ARGUMENT(int64_t, mask_type);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptRange(call, "kernel_type", in.kernel_type, 0, 2);
    NotImplementedIf(call, in.mask_type == kAtbLeftAlignedSlopes,
                     "`mask_type` 6");
    AcceptValues(call, "mask_type", in.mask_type,
                 {kAtbAdded, kAtbAlibi, kAtbSlopes, kAtbRootedSlopes});
    call.Check(!in.slopes || in.mask_type >= kAtbSlopes,
               "`slopes` is only for mask_type 4 and 5");
    RefuseMaskByHead(call, in.mask, in.mask_type);
    AtbProblem problem = SelfAttention(call, in);
    if (in.mask_type == kAtbAdded) problem.AddMask(in.mask);
    if (in.mask_type == kAtbAlibi) problem.AddAlibi(in.mask);
    if (in.mask_type >= kAtbSlopes)
      problem.SetCompressedMask(in.mask, in.mask_type, in.slopes);
    return problem.Write(call.Destination());
  }
};

struct AtbFlashV3 {
  static constexpr auto kOp = "atb::_npu_flash_attention_v3";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seq_len, "
      "float scale_value, int num_heads, int num_kv_heads, *, int? "
      "mask_type=3, Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";
  static constexpr auto kHostArguments = "seq_len";

  struct Arguments : WithOut<AtbPromptArguments> {
    CARDLESS_ARGUMENT(Tensor, mask);
    CARDLESS_ARGUMENT(std::optional<int64_t>, mask_type);
  };

  static void Plan(Call call, const Arguments& in) {
    AcceptValues(call, "mask_type", in.mask_type.value_or(kAtbTriangle),
                 {kAtbTriangle});
    AtbProblem problem = SelfAttention(call, in);
    problem.SetCompressedMask(in.mask);
    problem.Write(in.out);
  }
};

struct AtbFlashQlens {
  static constexpr auto kOp = "atb::_npu_flash_attention_qlens";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key_cache, Tensor value_cache, Tensor "
      "block_table, Tensor mask, Tensor seq_len, Tensor context_lens, int "
      "num_kv_heads, int num_heads, float scale_value, Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";
  static constexpr auto kHostArguments = "seq_len context_lens";

  static void Plan(Call call, const WithOut<AtbChunkArguments>& in) {
    AtbProblem problem(call, in, in.seq_len);
    problem.SetCaches(in);
    problem.SetCompressedMask(in.mask);
    problem.Write(in.out);
  }
};

struct AtbFlashPrefix {
  static constexpr auto kOp = "atb::_npu_flash_attention_prefix_v2.out";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key_cache, Tensor value_cache, Tensor "
      "block_table, Tensor mask, SymInt[] seq_len, SymInt[] context_lens, *, "
      "Tensor? slopes=None, int kernel_type=1, int mask_type=3, int "
      "num_kv_heads=0, int num_heads=0, float scale_value=1, Tensor(a!) out) "
      "-> Tensor(a!)";
  static constexpr auto kSizes = "out";

  struct Arguments : AtbChunkArguments {
    CARDLESS_ARGUMENT(Tensor, slopes);
    CARDLESS_ARGUMENT(int64_t, kernel_type);
    CARDLESS_ARGUMENT(int64_t, mask_type);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptRange(call, "kernel_type", in.kernel_type, 0, 2);
    AcceptRange(call, "mask_type", in.mask_type, kAtbTriangle,
                kAtbRootedSlopes);
    RefuseMaskByHead(call, in.mask, in.mask_type);
    AtbProblem problem(call, in, in.seq_len);
    problem.SetCaches(in);
    problem.SetCompressedMask(in.mask, in.mask_type, in.slopes);
    return problem.Write(call.Destination());
  }
};

constexpr char kPrefixEncoderStart[] =
    "(Tensor query, Tensor key, Tensor value, Tensor block_tables, SymInt[] "
    "seqlen, SymInt[] kv_seqlen, int q_headnum, float qk_scale, int "
    "kv_headnum, *, Tensor? mask=None, Tensor? slopes=None, str? "
    "mask_type=None";

struct AtbPrefixEncoder {
  static constexpr auto kOp = "atb::npu_self_attention_prefix_encoder";
  static constexpr char kEnd[] = ") -> Tensor";
  static constexpr auto kSignature = kJoined<kPrefixEncoderStart, kEnd>;
  static constexpr auto kSizes = "query";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, query);
    CARDLESS_ARGUMENT(Tensor, key);
    CARDLESS_ARGUMENT(Tensor, value);
    CARDLESS_ARGUMENT(Tensor, block_tables);
    CARDLESS_ARGUMENT(Value, seqlen);
    CARDLESS_ARGUMENT(Value, kv_seqlen);
    CARDLESS_ARGUMENT(int64_t, q_headnum);
    CARDLESS_ARGUMENT(double, qk_scale);
    CARDLESS_ARGUMENT(int64_t, kv_headnum);
    CARDLESS_ARGUMENT(Tensor, mask);
    CARDLESS_ARGUMENT(Tensor, slopes);
    CARDLESS_ARGUMENT(std::optional<Text>, mask_type);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    // The last three are kAtbTriangle and the two types after it.
    const int masking =
        in.mask_type
            ? AcceptWords(
                  call, "mask_type", *in.mask_type,
                  {"mask_type_causal_mask", "mask_type_norm_compress",
                   "mask_type_alibi_compress", "mask_type_alibi_compress_sort"})
            : 0;
    AcceptDtypeOf(call, "key", in.key, "query", in.query);
    AcceptDtypeOf(call, "value", in.value, "query", in.query);
    AtbProblem problem(call, in.query, in.q_headnum, in.kv_headnum, in.qk_scale,
                       in.seqlen);
    problem.SetContexts(problem.OfCache("key", in.key, /*is_nz=*/false),
                        problem.OfCache("value", in.value, /*is_nz=*/false),
                        in.block_tables, in.kv_seqlen);
    problem.options.band = {.after = 0, .aligns_ends = true};
    if (masking != 0) {
      const int64_t type = kAtbTriangle + masking - 1;
      RefuseMaskByHead(call, in.mask, type);
      problem.SetCompressedMask(in.mask, type, in.slopes);
    }
    const Tensor given = call.Destination();
    return problem.Write(
        given ? given : call.Result(0, in.query.dtype(), in.query.sizes()));
  }
};

struct AtbPrefixEncoderOut : AtbPrefixEncoder {
  static constexpr auto kOp = "atb::npu_self_attention_prefix_encoder.out";
  static constexpr char kEnd[] = ", Tensor(a!) output) -> Tensor(a!)";
  static constexpr auto kSignature = kJoined<kPrefixEncoderStart, kEnd>;
  static constexpr auto kSizes = "output";
};

}  // namespace

CARDLESS_EXPORT(AtbFlash, AtbFlashUnpad, AtbFlashUnpadV2, AtbFlashV2,
                AtbFlashV3, AtbFlashQlens, AtbFlashPrefix, AtbPrefixEncoder,
                AtbPrefixEncoderOut);

}  // namespace cardless
