#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReplicationPad3d : Padding<Replicating, 3> {
  static constexpr auto kOp = "aten::replication_pad3d";
};

}  // namespace

CARDLESS_EXPORT(ReplicationPad3d);

}  // namespace cardless
