// ATB's attention for prompts. `kernel_type` trades precision for speed on the
// card. Here each is precise.

#include <cstdint>
#include <optional>

#include "ops/ascend/attention/atb_attention.h"

namespace cardless {
namespace {

AtbProblem AmongPrompts(Call call, Tensor query, Tensor key, Tensor value,
                        Value lengths, double scale, int64_t heads,
                        int64_t key_heads) {
  AtbProblem problem(call, query, heads, key_heads, scale, lengths);
  problem.SetOwnKeys(key, value);
  return problem;
}

struct AtbFlash {
  static constexpr auto kOp = "atb::_npu_flash_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seq_len, "
      "float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> "
      "()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key, Tensor value,
                   Tensor mask, Tensor lengths, double scale, int64_t heads,
                   int64_t key_heads, Tensor out) {
    AtbProblem problem =
        AmongPrompts(call, query, key, value, lengths, scale, heads, key_heads);
    problem.AddMask(mask);
    problem.Write(out);
  }
};

struct AtbFlashUnpad {
  static constexpr auto kOp = "atb::_npu_flash_attention_unpad";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor seq_len, float "
      "scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key, Tensor value,
                   Tensor lengths, double scale, int64_t heads,
                   int64_t key_heads, Tensor out) {
    AmongPrompts(call, query, key, value, lengths, scale, heads, key_heads)
        .Write(out);
  }
};

struct AtbFlashUnpadV2 {
  static constexpr auto kOp = "atb::_npu_flash_attention_unpad_v2";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor seq_len, float "
      "scale_value, int num_heads, int num_kv_heads, *, int? kernel_type=0, "
      "Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key, Tensor value,
                   Tensor lengths, double scale, int64_t heads,
                   int64_t key_heads, std::optional<int64_t> kernel_type,
                   Tensor out) {
    AcceptValues(call, "kernel_type", kernel_type.value_or(0), {0, 2});
    AtbFlashUnpad::Plan(call, query, key, value, lengths, scale, heads,
                        key_heads, out);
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

  static Tensor Plan(Call call, Tensor query, Tensor key, Tensor value,
                     Value lengths, Tensor mask, Tensor slopes,
                     int64_t kernel_type, int64_t mask_type, double scale,
                     int64_t heads, int64_t key_heads) {
    AcceptRange(call, "kernel_type", kernel_type, 0, 2);
    NotImplementedIf(call, mask_type == kAtbLeftAlignedSlopes, "`mask_type` 6");
    AcceptValues(call, "mask_type", mask_type,
                 {kAtbAdded, kAtbAlibi, kAtbSlopes, kAtbRootedSlopes});
    call.Check(!slopes || mask_type >= kAtbSlopes,
               "`slopes` is only for mask_type 4 and 5");
    AtbProblem problem =
        AmongPrompts(call, query, key, value, lengths, scale, heads, key_heads);
    if (mask_type == kAtbAdded) problem.AddMask(mask);
    if (mask_type == kAtbAlibi) problem.AddAlibi(mask);
    if (mask_type >= kAtbSlopes)
      problem.SetCompressedMask(mask, mask_type, slopes);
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

  static void Plan(Call call, Tensor query, Tensor key, Tensor value,
                   Tensor mask, Tensor lengths, double scale, int64_t heads,
                   int64_t key_heads, std::optional<int64_t> mask_type,
                   Tensor out) {
    AcceptValues(call, "mask_type", mask_type.value_or(kAtbTriangle),
                 {kAtbTriangle});
    AtbProblem problem =
        AmongPrompts(call, query, key, value, lengths, scale, heads, key_heads);
    problem.SetCompressedMask(mask);
    problem.Write(out);
  }
};

struct AtbFlashQlens {
  static constexpr auto kOp = "atb::_npu_flash_attention_qlens";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key_cache, Tensor value_cache, Tensor "
      "block_table, Tensor mask, Tensor seq_len, Tensor context_lens, int "
      "num_kv_heads, int num_heads, float scale_value, Tensor(a!) out) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor query, Tensor key_cache,
                   Tensor value_cache, Tensor table, Tensor mask,
                   Tensor lengths, Tensor contexts, int64_t key_heads,
                   int64_t heads, double scale, Tensor out) {
    AtbProblem problem(call, query, heads, key_heads, scale, lengths);
    problem.SetCaches(key_cache, value_cache, table, contexts);
    problem.SetCompressedMask(mask);
    problem.Write(out);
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

  static Tensor Plan(Call call, Tensor query, Tensor key_cache,
                     Tensor value_cache, Tensor table, Tensor mask,
                     Value lengths, Value contexts, Tensor slopes,
                     int64_t kernel_type, int64_t mask_type, int64_t key_heads,
                     int64_t heads, double scale) {
    AcceptRange(call, "kernel_type", kernel_type, 0, 2);
    AcceptRange(call, "mask_type", mask_type, kAtbTriangle, kAtbRootedSlopes);
    AtbProblem problem(call, query, heads, key_heads, scale, lengths);
    problem.SetCaches(key_cache, value_cache, table, contexts);
    problem.SetCompressedMask(mask, mask_type, slopes);
    return problem.Write(call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(AtbFlash, AtbFlashUnpad, AtbFlashUnpadV2, AtbFlashV2,
                AtbFlashV3, AtbFlashQlens, AtbFlashPrefix);

}  // namespace cardless
