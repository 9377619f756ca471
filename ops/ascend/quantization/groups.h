// Groups of consecutive rows. The list that defines them stays on the device,
// so the host does not wait to read it.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPS_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPS_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/ascend/quantization/arguments.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// These are the values of the vendor's `group_list_type`: cumulative row
// counts, row counts, or (group, row count) pairs.
enum class GroupList : uint8_t { kTotals, kCounts, kIndexedCounts };

struct GroupSpan {
  int64_t size() const { return end - begin; }

  int64_t group;
  int64_t begin;
  int64_t end;
};

// A kernel's view of RowGroups::spans().
class GroupSpans : public View<const GroupSpan> {
 public:
  using View::View;
  const GroupSpan* begin() const { return data(); }
  const GroupSpan* end() const { return data() + size(0); }
};

class RowGroups {
 public:
  enum Coverage : uint8_t { kMayLeaveRows, kCoversRows };

  // Treats all rows as one group. Per-group tables then have no group
  // dimension.
  explicit RowGroups(Call call) : call_(call) {}

  // `list` may be absent. An invalid entry in it is reported as an asynchronous
  // error, and leaves that group and the later ones empty.
  RowGroups(Call call, const char* name, Tensor list, GroupList type,
            int64_t rows, Coverage coverage = kMayLeaveRows)
      : call_(call), rows_(rows) {
    if (!list) return;
    const bool is_indexed = type == GroupList::kIndexedCounts;
    AcceptDtypes(call, name, list, kIntegers);
    AcceptRank(call, name, list, is_indexed ? 2 : 1);
    if (is_indexed) AcceptShape(call, name, list, {list.size(0), 2});
    spans_ = call.Temporary(kCardlessI64, {list.size(0), 3});
    Launch(
        call,
        [=](Run run, View<GroupSpan> spans, View<const int64_t> list) {
          Cut(run, spans.data(), name, list, type, rows, coverage);
        },
        Writes(spans_), Reads(call.Cast(list, kCardlessI64)));
  }

  explicit operator bool() const { return static_cast<bool>(spans_); }
  Tensor spans() const { return spans_; }
  // Returns the leading dimensions that a per-group table must have.
  Shape sizes() const { return spans_ ? Shape{spans_.size(0)} : Shape(); }

  // Returns a tensor in which each row is its group's row of `table`. Rows
  // outside every group are zero.
  Tensor Spread(Tensor table) const {
    if (!spans_ || !table) return table;
    const Tensor rows = call_.Temporary(table.dtype(), {rows_, table.size(1)});
    Launch(
        call_, [](Run run, auto... views) { Repeat(run, views...); },
        Writes(rows), Reads(call_.Flatten(table)), Reads(spans_));
    return rows;
  }

 private:
  static void Cut(Run run, GroupSpan* spans, const char* name,
                  View<const int64_t> list, GroupList type, int64_t rows,
                  Coverage coverage) {
    const int64_t count = list.size(0);
    for (int64_t i = 0; i < count; ++i) spans[i] = {i, 0, 0};
    int64_t begin = 0;
    for (int64_t i = 0; i < count; ++i) {
      const bool is_indexed = type == GroupList::kIndexedCounts;
      const int64_t entry = is_indexed ? list.row(i)[1] : list.row(0)[i];
      const int64_t least = type == GroupList::kTotals ? begin : 0;
      const int64_t most = least + rows - begin;
      if (entry < least || entry > most) {
        return run.Fail(kCardlessRuntimeError, "entry ", i, " of `", name,
                        "` is ", entry, ", but has to lie from ", least, " to ",
                        most);
      }
      const int64_t size = entry - least;
      const int64_t group = is_indexed && size > 0 ? list.row(i)[0] : i;
      if (group < 0 || group >= count) {
        return run.Fail(kCardlessRuntimeError, "entry ", i, " of `", name,
                        "` names the group ", group, ", but there are ", count);
      }
      spans[i] = {group, begin, begin + size};
      begin += size;
    }
    if (coverage == kCoversRows && begin != rows) {
      run.Fail(kCardlessRuntimeError, "`", name, "` covers ", begin,
               " rows, but there are ", rows);
    }
  }

  static void Repeat(Run run, View<char> rows, View<const char> table,
                     GroupSpans spans) {
    if (rows.numel() == 0) return;
    const int64_t bytes = rows.size(1) * SizeOf(rows.dtype());
    int64_t end = 0;
    for (const GroupSpan& span : spans) {
      run.ForEach(span.size(), rows.size(1), [&](int64_t i) {
        __builtin_memcpy(rows.data() + (span.begin + i) * bytes,
                         table.data() + span.group * bytes, bytes);
      });
      if (span.size() > 0) end = span.end;
    }
    __builtin_memset(rows.data() + end * bytes, 0,
                     (rows.size(0) - end) * bytes);
  }

  Call call_;
  int64_t rows_ = 0;
  Tensor spans_;
};

// Checks a per-group, per-channel `table`, and spreads it over the rows of `x`,
// which may span several dimensions. The result broadcasts to `x`.
inline Tensor SpreadOver(Call call, Layout x, const RowGroups& groups,
                         const char* name, Tensor table) {
  const Tensor spread = groups.Spread(
      AcceptPerChannel(call, name, table, x.size(-1), groups.sizes()));
  if (!groups || !table) return spread;
  return call.Reshape(spread, RowSizesOf(x) + Shape{spread.size(-1)});
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPS_H_
