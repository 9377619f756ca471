#include "core/triton/messages.h"

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/triton/casts.h"
#include "core/triton/elementwise.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

// How one operand is printed. Its elements have been widened to 64 bits.
struct Format {
  std::string Element(const Frame& frame, int64_t offset) const {
    const auto bits = frame.At<uint64_t>(offset);
    if (hex_digits > 0) return absl::StrFormat("0x%0*x", hex_digits, bits);
    if (is_float) return absl::StrFormat("%f", frame.At<double>(offset));
    return is_signed ? absl::StrCat(static_cast<int64_t>(bits))
                     : absl::StrCat(bits);
  }

  std::string label;
  int hex_digits;
  bool is_float;
  bool is_signed;
};

std::string IndexOf(int64_t element, const Dims& sizes) {
  Dims index = sizes;
  for (size_t dim = sizes.size(); dim-- > 0; element /= sizes[dim])
    index[dim] = element % sizes[dim];
  return absl::StrJoin(index, ", ");
}

void PrintLines(const Frame& frame, const std::string& prefix,
                const Tiles& tiles, const std::vector<Format>& formats) {
  const std::string program =
      absl::StrCat("pid (", absl::StrJoin(frame.ids, ", "), ")");
  std::string text = tiles.empty() ? absl::StrCat(program, prefix, "\n") : "";
  for (size_t i = 0; i < tiles.size(); ++i) {
    for (int64_t k = 0; k < tiles[i].elements(); ++k) {
      absl::StrAppend(&text, program, " idx (", IndexOf(k, tiles[i].sizes), ")",
                      prefix, formats[i].label,
                      formats[i].Element(frame, tiles[i].offset + 8 * k), "\n");
    }
  }
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

void Print(Graph& graph, const Operation& operation, const Tiles& inputs) {
  const Dims signs = operation.Integers("isSigned");
  Require(signs.size() == inputs.size(), "a sign for each operand");
  const bool is_hex = operation.Flag("hex");
  Tiles widened;
  std::vector<Format> formats;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tile& input = inputs[i];
    const Format& format = formats.emplace_back(Format{
        .label = inputs.size() > 1 ? absl::StrCat("(operand ", i, ") ") : "",
        .hex_digits = is_hex ? 2 * input.element_bytes() : 0,
        .is_float = !is_hex && Contains(kFloats | kFloat8s, input.dtype),
        .is_signed = !is_hex && signs[i] != 0});
    widened.push_back(graph.Dense(
        format.is_float ? FloatToFloat(graph, input, kCardlessF64)
                        : ResizeInteger(graph, input.Bits(), kCardlessI64,
                                        format.is_signed ? Sign::kSigned
                                                         : Sign::kUnsigned)));
  }
  const auto make_step = [=, prefix =
                                 operation.String("prefix")](const Binding& b) {
    return [=, tiles = b.inputs](Frame& frame) {
      if (frame.trial != nullptr) return;
      frame.AwaitTurn();
      PrintLines(frame, prefix, tiles, formats);
    };
  };
  graph.Add({.kind = Node::kEffect, .inputs = widened, .make_step = make_step});
}

void Assert(Graph& graph, const Operation& operation, const Tile& condition) {
  const absl::Status failure = absl::InvalidArgumentError(
      absl::StrCat("an assertion failed: ", operation.String("message")));
  const auto make_step = [=, location = graph.location()](const Binding& b) {
    return [=, nest = Nest(b.inputs)](Frame& frame) {
      nest.ForEachElement(frame.memory, [&](auto at) {
        if (*at(0) == std::byte{0}) frame.Fail(location, failure);
      });
    };
  };
  graph.Add({.kind = Node::kEffect,
             .inputs = {Convert(graph, condition, kCardlessBool).Compact()},
             .make_step = make_step});
}

}  // namespace cardless::triton
