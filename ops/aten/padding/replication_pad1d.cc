#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReplicationPad1d : Padding<Replicating, 1> {
  static constexpr auto kOp = "aten::replication_pad1d";
};

}  // namespace

CARDLESS_EXPORT(ReplicationPad1d);

}  // namespace cardless
