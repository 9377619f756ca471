#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReplicationPad2d : Padding<Replicating, 2> {
  static constexpr auto kOp = "aten::replication_pad2d";
};

}  // namespace

CARDLESS_EXPORT(ReplicationPad2d);

}  // namespace cardless
