// Moves vLLM's inputs on by one step of decoding: the tokens, their positions,
// the lengths, and the slots in the paged cache.

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct StepInputs {
  // Sets a token's position and all that follows from it.
  bool Place(Run run, int64_t token, int64_t position, int64_t table_row,
             int64_t first_block) const {
    if (position < 0 || position / block_size >= tables.size(1)) {
      run.Fail(kCardlessIndexError, "`block_tables` has ", tables.size(1),
               " blocks in a row, which do not hold the position ", position);
      return false;
    }
    const int64_t block = tables.row(table_row)[position / block_size];
    positions[token] = position;
    lengths[token] = position + 1;
    slots[token] = (first_block + block) * block_size + position % block_size;
    return true;
  }

  // Unlike vLLM's own kernel, the card's reads every block from the first row
  // of the table and adds the row's offset, and pads only one sequence.
  void Advance(Run run, int64_t sequences) const {
    const int64_t queries = sampled.size(0);
    for (int64_t i = 0; i < queries; ++i) {
      tokens[i] = sampled.row(i)[0];
      if (!Place(run, i, lengths[i], 0, i * tables.size(1))) return;
    }
    if (queries == sequences) return;
    tokens[queries] = positions[queries] = 0;
    slots[queries] = -1;
  }

  // A row of `sampled` ends at its first negative token.
  void Speculate(Run run, View<const int64_t> drafts,
                 Row<const int64_t> accepted) const {
    const int64_t width = sampled.size(1);
    for (int64_t i = 0; i < sampled.size(0); ++i) {
      int64_t valid = 0;
      while (valid < width && sampled.row(i)[valid] >= 0) ++valid;
      for (int64_t j = 0, token = i * width; j < width; ++j, ++token) {
        tokens[token] = j == 0 ? sampled.row(i)[(valid + width - 1) % width]
                               : drafts.row(i)[j - 1];
        if (!Place(run, token, positions[token] + accepted[i] + 1, i, 0))
          return;
      }
    }
  }

  Row<int64_t> tokens, positions, lengths, slots;
  View<const int64_t> sampled, tables;
  int64_t block_size;
};

struct AdvanceStep {
  static constexpr auto kOp = "npu::npu_advance_step_flashattn";
  static constexpr auto kSignature =
      "(Tensor(a!) input_tokens, Tensor sampled_token_ids, Tensor(b!) "
      "input_positions, Tensor(c!) seq_lens, Tensor(d!) slot_mapping, Tensor "
      "block_tables, int num_seqs, int num_queries, int block_size, *, Tensor? "
      "spec_token=None, Tensor? accepted_num=None) -> ()";
  static constexpr auto kSizes = "()";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input_tokens);
    CARDLESS_ARGUMENT(Tensor, sampled_token_ids);
    CARDLESS_ARGUMENT(Tensor, input_positions);
    CARDLESS_ARGUMENT(Tensor, seq_lens);
    CARDLESS_ARGUMENT(Tensor, slot_mapping);
    CARDLESS_ARGUMENT(Tensor, block_tables);
    CARDLESS_ARGUMENT(int64_t, num_seqs);
    CARDLESS_ARGUMENT(int64_t, num_queries);
    CARDLESS_ARGUMENT(int64_t, block_size);
    CARDLESS_ARGUMENT(Tensor, spec_token);
    CARDLESS_ARGUMENT(Tensor, accepted_num);
  };

  static void Plan(Call call, const Arguments& in) {
    AcceptRange(call, "num_seqs", in.num_seqs, 1, INT32_MAX);
    AcceptRange(call, "num_queries", in.num_queries,
                in.spec_token ? in.num_seqs : 1, in.num_seqs);
    AcceptRange(call, "block_size", in.block_size, 1, INT32_MAX);
    call.Check(!in.spec_token == !in.accepted_num,
               "`spec_token` and `accepted_num` have to be given together");
    AcceptRank(call, "spec_token", in.spec_token, 2);
    AcceptRank(call, "block_tables", in.block_tables, 2);
    const int64_t drafts = in.spec_token ? in.spec_token.size(1) : 0;
    const Shape tokens = {SaturatedProduct(in.num_seqs, drafts + 1)};
    const auto accepted = [&](const char* name, Tensor x, const Shape& sizes) {
      AcceptDtypes(call, name, x, kLongIndex);
      AcceptShape(call, name, x, sizes);
      return x;
    };
    const auto kernel = [sequences = in.num_seqs, size = in.block_size](
                            Run run, View<int64_t> tokens,
                            View<int64_t> positions, View<int64_t> lengths,
                            View<int64_t> slots, View<const int64_t> sampled,
                            View<const int64_t> tables,
                            View<const int64_t> drafts,
                            View<const int64_t> counts) {
      const StepInputs step = {tokens.row(0), positions.row(0), lengths.row(0),
                               slots.row(0),  sampled,          tables,
                               size};
      drafts ? step.Speculate(run, drafts, counts.row(0))
             : step.Advance(run, sequences);
    };
    Launch(call, kernel,
           Updates(accepted("input_tokens", in.input_tokens, tokens)),
           Updates(accepted("input_positions", in.input_positions, tokens)),
           Updates(accepted("seq_lens", in.seq_lens, tokens)),
           Updates(accepted("slot_mapping", in.slot_mapping, tokens)),
           Reads(accepted("sampled_token_ids", in.sampled_token_ids,
                          {in.num_queries, drafts + 1})),
           Reads(accepted("block_tables", in.block_tables,
                          {in.num_seqs, in.block_tables.size(1)})),
           Reads(accepted("spec_token", in.spec_token, {in.num_seqs, drafts})),
           Reads(accepted("accepted_num", in.accepted_num, {in.num_seqs})));
  }
};

}  // namespace

CARDLESS_EXPORT(AdvanceStep);

}  // namespace cardless
