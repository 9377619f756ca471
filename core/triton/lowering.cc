#include "core/triton/lowering.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/triton/arithmetic.h"
#include "core/triton/casts.h"
#include "core/triton/elementwise.h"
#include "core/triton/messages.h"
#include "core/triton/reductions.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

// Calls are inlined, so these limits end a recursive kernel too.
constexpr int kDeepestLowering = 256;
constexpr int64_t kMostOperations = 1 << 20;

// Adds a scalar that `read` takes from the launch or from the running program.
Tile Input(Graph& graph, Node::Kind kind, Dtype dtype, std::string_view key,
           auto read) {
  const auto make_step = [=](const Binding& b) {
    return [=, at = b.result.offset](Frame& frame) {
      frame.At<uint64_t>(at) = read(frame);
    };
  };
  return graph.Add({.kind = kind, .dtype = dtype, .make_step = make_step}, key);
}

Tile Zeros(Graph& graph, Dtype dtype) {
  return Literal(graph, dtype, {}, std::string(SizeOf(dtype), '\0'));
}

}  // namespace

Lowering::Lowering(const Module& module, const std::vector<Origins>& origins,
                   Graph& graph)
    : module_(module),
      origins_(origins),
      graph_(graph),
      values_(module.types.size()),
      definitions_(module.types.size()),
      saturates_(module.types.size()) {
  for (const Operation& function : module.functions) {
    ForEachInside(function, [&](const Operation& op) {
      for (const ValueId result : op.results) definitions_[result] = &op;
      if (op.String("overflow_mode") == "saturate")
        saturates_[op.operand(0)] = true;
    });
  }
}

void Lowering::LowerKernel() {
  const Operation& kernel = module_.Function("");
  graph_.set_location(kernel.location);
  const Values parameters = kernel.regions[0][0].arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    Set(parameters[i],
        {{Input(graph_, Node::kPure, TypeOf(parameters[i]).dtype,
                absl::StrCat("argument ", i), [i](const Frame& frame) {
                  return frame.call.arguments[i].bits;
                })}});
  }
  graph_.InScope([&] {
    for (size_t axis = 0; axis < program_ids_.size(); ++axis) {
      program_ids_[axis] =
          Input(graph_, Node::kOrdered, kCardlessI32, "",
                [axis](const Frame& frame) { return frame.ids[axis]; });
    }
    LowerFunction(kernel, {});
  });
}

const Type& Lowering::TypeOf(ValueId value) const {
  const Type& type = module_.types[value];
  if (!type.unsupported.empty()) Unsupported("the type ", type.unsupported);
  return type;
}

const Parts& Lowering::PartsOf(ValueId value) const {
  Require(!values_[value].empty(), "each definition before its uses");
  return values_[value];
}

Tiles Lowering::TilesOf(Values values) {
  Tiles tiles;
  for (const ValueId value : values) tiles.push_back(TileOf(value));
  return tiles;
}

void Lowering::Set(ValueId value, Parts parts) {
  const Type& type = TypeOf(value);
  Require(parts[0].tile.dtype == type.dtype &&
              (is_lifted_ || parts[0].tile.sizes == type.shape),
          "a value of its declared type");
  values_[value] = std::move(parts);
}

void Lowering::SetAll(Values values, const Tiles& tiles) {
  Require(values.size() == tiles.size(), "as many values as were declared");
  for (size_t i = 0; i < values.size(); ++i) Set(values[i], {{tiles[i]}});
}

void Lowering::SetView(const Operation& op,
                       absl::FunctionRef<Tile(const Tile&)> view) {
  Parts parts = PartsOf(op.operand(0));
  for (Part& part : parts) part.tile = view(part.tile);
  Set(op.result(), std::move(parts));
}

void Lowering::Lower(const Operation& op) {
  static const absl::NoDestructor<
      absl::flat_hash_map<std::string_view, Handler>>
      kHandlers({
          {"annotation.mark", &Lowering::LowerIgnored},
          {"arith.andi", &Lowering::LowerAnd},
          {"arith.constant", &Lowering::LowerLiteral},
          {"ascend.flip", &Lowering::LowerPicking},
          {"ascend.sort", &Lowering::LowerPicking},
          {"gpu.barrier", &Lowering::LowerIgnored},
          {"llvm.intr.assume", &Lowering::LowerIgnored},
          {"scf.for", &Lowering::LowerFor},
          {"scf.if", &Lowering::LowerIf},
          {"scf.while", &Lowering::LowerWhile},
          {"scope.scope", &Lowering::LowerScope},
          {"tensor.empty", &Lowering::LowerLiteral},
          {"tensor.extract", &Lowering::LowerSlice},
          {"tensor.extract_slice", &Lowering::LowerSlice},
          {"tensor.insert_slice", &Lowering::LowerSlice},
          {"tt.addptr", &Lowering::LowerAddPointer},
          {"tt.assert", &Lowering::LowerMessage},
          {"tt.atomic_cas", &Lowering::LowerAtomic},
          {"tt.atomic_rmw", &Lowering::LowerAtomic},
          {"tt.broadcast", &Lowering::LowerView},
          {"tt.call", &Lowering::LowerCall},
          {"tt.cat", &Lowering::LowerJoin},
          {"tt.dot", &Lowering::LowerDot},
          {"tt.expand_dims", &Lowering::LowerView},
          {"tt.gather", &Lowering::LowerPicking},
          {"tt.get_num_programs", &Lowering::LowerProgramId},
          {"tt.get_program_id", &Lowering::LowerProgramId},
          {"tt.histogram", &Lowering::LowerPicking},
          {"tt.join", &Lowering::LowerJoin},
          {"tt.load", &Lowering::LowerLoad},
          {"tt.make_range", &Lowering::LowerRange},
          {"tt.map_elementwise", &Lowering::LowerReduction},
          {"tt.print", &Lowering::LowerMessage},
          {"tt.reduce", &Lowering::LowerReduction},
          {"tt.reshape", &Lowering::LowerView},
          {"tt.scan", &Lowering::LowerReduction},
          {"tt.splat", &Lowering::LowerView},
          {"tt.split", &Lowering::LowerSplit},
          {"tt.store", &Lowering::LowerStore},
          {"tt.trans", &Lowering::LowerView},
          {"tt.unsplat", &Lowering::LowerView},
          {"ttg.barrier", &Lowering::LowerIgnored},
          {"ub.poison", &Lowering::LowerLiteral},
      });
  // An operation that Triton has made up takes the line of the one before it.
  if (!module_.locations[op.location].file.empty())
    graph_.set_location(op.location);
  if (++depth_ > kDeepestLowering || ++operations_ > kMostOperations)
    Unsupported("kernels that are this large or this deeply nested");
  const auto found = kHandlers->find(op.name);
  (this->*(found == kHandlers->end() ? &Lowering::LowerArithmetic
                                     : found->second))(op);
  --depth_;
}

const Operation& Lowering::LowerBlock(const Block& block) {
  Require(!block.operations.empty(), "a terminator");
  for (size_t i = 0; i + 1 < block.operations.size(); ++i)
    Lower(block.operations[i]);
  return block.operations.back();
}

Tiles Lowering::LowerLifted(const Block& block, const Tiles& arguments) {
  const bool was_lifted = std::exchange(is_lifted_, true);
  SetAll(block.arguments, arguments);
  Tiles results = TilesOf(LowerBlock(block).operands);
  is_lifted_ = was_lifted;
  return results;
}

// A program runs as one thread, so barriers and hints have nothing to do.
// The table of operations holds member functions.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
void Lowering::LowerIgnored(const Operation& op) {
  if (!op.Attribute("saturate_src_unsigned").empty())
    Unsupported("a saturating cast of unsigned integers");
}

void Lowering::LowerLiteral(const Operation& op) {
  const Type& type = TypeOf(op.result());
  Set(op.result(), {{op.name == "arith.constant"
                         ? LowerConstant(graph_, op, type)
                         : Zeros(graph_, type.dtype).Broadcast(type.shape)}});
}

void Lowering::LowerProgramId(const Operation& op) {
  const int64_t axis = op.Integer("axis");
  Require(axis >= 0 && axis < std::ssize(program_ids_), "an axis of the grid");
  if (op.name == "tt.get_program_id")
    return Set(op.result(), {{program_ids_[axis]}});
  Set(op.result(),
      {{Input(graph_, Node::kPure, kCardlessI32, absl::StrCat("grid ", axis),
              [axis](const Frame& frame) { return frame.call.grid[axis]; })}});
}

void Lowering::LowerRange(const Operation& op) {
  Set(op.result(), {{Range(graph_, static_cast<int32_t>(op.Integer("start")),
                           Product(TypeOf(op.result()).shape))}});
}

void Lowering::LowerView(const Operation& op) {
  const Dims& shape = TypeOf(op.result()).shape;
  SetView(op, [&](const Tile& tile) {
    if (op.name == "tt.trans") return tile.Permute(op.Integers("order"));
    if (op.name == "tt.splat" || op.name == "tt.broadcast")
      return tile.Broadcast(shape);
    return graph_.Reshape(tile, shape);
  });
}

void Lowering::LowerSplit(const Operation& op) {
  const Tile pairs = TileOf(op.operand(0));
  SetAll(op.results, {pairs.Select(pairs.rank() - 1, 0),
                      pairs.Select(pairs.rank() - 1, 1)});
}

void Lowering::LowerJoin(const Operation& op) {
  Tiles tiles = {TileOf(op.operand(0)), TileOf(op.operand(1))};
  if (op.name == "tt.cat")
    return Set(op.result(), {{Concatenate(graph_, tiles, 0)}});
  Dims shape = tiles[0].sizes;
  shape.push_back(1);
  for (Tile& tile : tiles) tile = graph_.Reshape(tile, shape);
  Set(op.result(), {{Concatenate(graph_, tiles, shape.size() - 1)}});
}

std::optional<int64_t> Lowering::ConstantOf(ValueId value) const {
  const Operation* definition = definitions_[value];
  if (definition == nullptr || definition->name != "arith.constant")
    return std::nullopt;
  return definition->Integer("value");
}

Window Lowering::WindowOf(const Operation& op, size_t next_operand) {
  // MLIR has this number in place of each one that is an operand.
  constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();
  const size_t rank = op.operands.size() - 1;
  const bool is_element = op.name == "tensor.extract";
  Window window;
  for (const int64_t offset :
       is_element ? Dims(rank, kDynamic) : op.Integers("static_offsets")) {
    const std::optional<int64_t> constant =
        offset == kDynamic ? ConstantOf(op.operand(next_operand++)) : offset;
    if (constant) window.constant_offsets.push_back(*constant);
    window.offsets.push_back(constant
                                 ? Constant(graph_, kCardlessI64, *constant)
                                 : TileOf(op.operand(next_operand - 1)));
  }
  const auto constants = [&](std::string_view key) {
    Dims numbers = is_element ? Dims(rank, 1) : op.Integers(key);
    for (int64_t& number : numbers) {
      const std::optional<int64_t> constant =
          number == kDynamic ? ConstantOf(op.operand(next_operand++)) : number;
      if (!constant)
        Unsupported("a slice whose sizes or strides are not constants");
      number = *constant;
    }
    return numbers;
  };
  window.sizes = constants("static_sizes");
  window.steps = constants("static_strides");
  return window;
}

void Lowering::LowerSlice(const Operation& op) {
  const Tile tile = TileOf(op.operand(0));
  if (op.name == "tensor.insert_slice") {
    const Tile whole = TileOf(op.operand(1));
    const Tile& part = tile;
    return Set(op.result(), {{Insert(graph_, whole, WindowOf(op, 2), part)}});
  }
  Set(op.result(), {{graph_.Reshape(Extract(graph_, tile, WindowOf(op, 1)),
                                    TypeOf(op.result()).shape)}});
}

void Lowering::LowerPicking(const Operation& op) {
  const Tile tile = TileOf(op.operand(0));
  const auto result = [&] {
    if (op.name == "ascend.flip") return Flip(graph_, tile, op.Integer("dim"));
    if (op.name == "ascend.sort")
      return Sort(graph_, tile, op.Flag("descending"));
    if (op.name == "tt.gather")
      return Gather(graph_, tile, TileOf(op.operand(1)), op.Integer("axis"));
    const Tile mask = op.operands.size() > 1
                          ? TileOf(op.operand(1))
                          : Constant(graph_, kCardlessBool, 1);
    return Histogram(graph_, tile, mask, Product(TypeOf(op.result()).shape));
  };
  Set(op.result(), {{result()}});
}

void Lowering::LowerAddPointer(const Operation& op) {
  Parts parts = PartsOf(op.operand(0));
  Tile offsets = TileOf(op.operand(1));
  Require(offsets.sizes == parts[0].tile.sizes || is_lifted_,
          "an offset for each pointer");
  offsets = ResizeInteger(
      graph_, offsets, LaneType(offsets.dtype),
      offsets.dtype == kCardlessBool ? Sign::kUnsigned : Sign::kSigned);
  parts.push_back({offsets, TypeOf(op.result()).pointee_bytes});
  if (offsets.rank() == 0 || is_lifted_) parts = {{Whole(graph_, parts)}};
  Set(op.result(), std::move(parts));
}

// The parts of a mask stay apart, since one often selects rows and another
// columns.
void Lowering::LowerAnd(const Operation& op) {
  constexpr size_t kMostParts = 8;
  Parts parts = PartsOf(op.operand(0));
  const Parts& others = PartsOf(op.operand(1));
  const auto is_mask = [&](const Part& part) {
    return part.tile.dtype == kCardlessBool &&
           part.tile.sizes == others[0].tile.sizes;
  };
  if (!is_mask(parts[0]) || !is_mask(others[0]) ||
      parts.size() + others.size() > kMostParts) {
    return LowerArithmetic(op);
  }
  parts.insert(parts.end(), others.begin(), others.end());
  Set(op.result(), std::move(parts));
}

Target Lowering::TargetOf(const Operation& op, size_t mask_index) const {
  if (is_lifted_) Unsupported("an access to memory inside a combiner");
  Require(TypeOf(op.operand(0)).pointee_bytes > 0, "a pointer");
  return {PartsOf(op.operand(0)),
          mask_index < op.operands.size() ? PartsOf(op.operand(mask_index))
                                          : Parts(),
          origins_[op.operand(0)]};
}

void Lowering::LowerLoad(const Operation& op) {
  const Dtype dtype = TypeOf(op.result()).dtype;
  // Any byte may be in memory, but a bool in a tile has to be 0 or 1.
  const Dtype stored = dtype == kCardlessBool ? kCardlessI8 : dtype;
  const Tile other =
      op.operands.size() > 2 ? TileOf(op.operand(2)) : Zeros(graph_, dtype);
  const Tile loaded =
      Load(graph_, TargetOf(op, 1), other.As(stored), op.Flag("isVolatile"));
  Set(op.result(), {{Convert(graph_, loaded, dtype)}});
}

void Lowering::LowerStore(const Operation& op) {
  Store(graph_, TargetOf(op, 2), TileOf(op.operand(1)));
}

void Lowering::LowerAtomic(const Operation& op) {
  const Tile operand = TileOf(op.operand(1));
  if (operand.dtype == kCardlessBool) Unsupported("atomics on bools");
  if (op.name == "tt.atomic_cas") {
    return Set(op.result(),
               {{Atomic(graph_, TargetOf(op, 3), AtomicOp::kCompareAndSwap,
                        TileOf(op.operand(2)), operand)}});
  }
  const int64_t code = op.Integer("atomic_rmw_op");
  Require(code >= static_cast<int>(AtomicOp::kAnd) &&
              code <= static_cast<int>(AtomicOp::kExchange),
          "a known atomic operation");
  Set(op.result(), {{Atomic(graph_, TargetOf(op, 2),
                            static_cast<AtomicOp>(code), operand, operand)}});
}

void Lowering::LowerDot(const Operation& op) {
  Set(op.result(), {{Dot(graph_, TileOf(op.operand(0)), TileOf(op.operand(1)),
                         TileOf(op.operand(2)))}});
}

void Lowering::LowerReduction(const Operation& op) {
  const Tiles inputs = TilesOf(op.operands);
  Require(!inputs.empty(), "an operand");
  if (op.regions.size() == 1 && op.regions[0].size() > 1)
    Unsupported("a `return` inside a branch of a combiner");
  const Block& block = op.body();
  const auto apply = [&](const Tiles& tiles) {
    return LowerLifted(block, tiles);
  };
  if (op.name == "tt.map_elementwise") {
    if (op.Integer("pack") != 1) Unsupported("tl.map_elementwise with `pack`");
    Tiles results = apply(inputs);
    for (Tile& result : results) result = result.Broadcast(inputs[0].sizes);
    return SetAll(op.results, results);
  }
  const Operation& first = block.operations[0];
  const bool is_one_function =
      inputs.size() == 1 && block.operations.size() == 2 &&
      std::ranges::is_permutation(first.operands, block.arguments) &&
      block.operations[1].operands == first.results;
  const Combiner combiner = {
      is_one_function ? CombinerOf(graph_, first, inputs[0].dtype) : nullptr,
      apply};
  const size_t axis = op.Integer("axis");
  SetAll(op.results,
         op.name == "tt.reduce"
             ? Reduce(graph_, inputs, axis, combiner)
             : Scan(graph_, inputs, axis, op.Flag("reverse"), combiner));
}

void Lowering::LowerMessage(const Operation& op) {
  if (is_lifted_) Unsupported(op.name, " inside a combiner");
  if (op.name == "tt.print") return Print(graph_, op, TilesOf(op.operands));
  Assert(graph_, op, TileOf(op.operand(0)));
}

void Lowering::LowerArithmetic(const Operation& op) {
  if (op.results.size() != 1) Unsupported("the operation ", op.name);
  const ValueId value = op.result();
  // A cast between pointers changes no address, so the parts stay apart.
  if (op.name == "tt.bitcast" && TypeOf(value).pointee_bytes > 0)
    return Set(value, PartsOf(op.operand(0)));
  const std::optional<Tile> result = LowerElementwise(
      graph_, op, TilesOf(op.operands), TypeOf(value).dtype, saturates_[value]);
  if (!result) Unsupported("the operation ", op.name);
  Set(value, {{*result}});
}

}  // namespace cardless::triton
