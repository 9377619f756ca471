// Manifold-constrained hyper-connections keep n residual streams for each
// token, as [..., n, width]. `npu_mhc_pre` mixes them into a layer's input and
// derives the weights with which `npu_mhc_post` adds the layer's output back.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/contraction.h"
#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

template <int kOperandCount>
using OnWideFloats = Pointwise<kOperandCount, Promote::kCommon, kWideFloats>;

// The sizes of `x`. The work is done with all tokens in one dimension, and in
// float32 at least.
class Streams {
 public:
  Streams(Call call, Tensor x) : call_(call) {
    AcceptRanks(call, "x", x, 3, 4);
    AcceptDtypes(call, "x", x, kFloats);
    leading_ = x.sizes().First(x.rank() - 2);
    type_ = LaneType(x.dtype());
  }

  // Checks a tensor that has the shape `each` for every token, and widens it.
  Tensor Take(const char* name, Tensor tensor, const Shape& each) const {
    if (!tensor) return tensor;
    return call_.Reshape(Weight(name, tensor, leading_ + each), Sizes(each));
  }

  Tensor Weight(const char* name, Tensor tensor, const Shape& sizes) const {
    AcceptDtypes(call_, name, tensor, kFloats);
    AcceptShape(call_, name, tensor, sizes);
    return call_.Cast(tensor, type_);
  }

  Tensor New(const Shape& each) const {
    return call_.Temporary(type_, Sizes(each));
  }

  Tensor Give(Tensor tensor, const Shape& each) const {
    return call_.Reshape(tensor, leading_ + each);
  }

  // Returns the inner products of `a` and `b` along the dimensions in which
  // `each` is 1.
  Tensor Dot(Tensor a, Tensor b, const Shape& each) const {
    return Reduce<InnerProduct<kWideFloats>>(call_, New(each), type_, {a, b});
  }

  // Multiplies the matrices of each token.
  Tensor Times(Tensor a, Tensor b, Tensor addend = {}) const {
    return Contract(call_, {.batch = 1}, New({a.size(1), b.size(2)}), a, b,
                    addend);
  }

  Dtype type() const { return type_; }

 private:
  Shape Sizes(const Shape& each) const {
    return Shape{leading_.Product()} + each;
  }

  Call call_;
  Shape leading_;
  Dtype type_;
};

Tensor Multiplied(Call call, Tensor a, Tensor b) {
  return b ? Invoke(call, "aten::mul.Tensor", a, b) : a;
}

// Rounds to the card's HF32, which has 10 bits of mantissa. Ties go away from
// zero.
Tensor AsHf32(Call call, Tensor values) {
  const auto kernel = [](Run, View<uint32_t> out, View<const uint32_t> bits) {
    for (int64_t i = 0, count = out.numel(); i < count; ++i) {
      const uint32_t word = bits.data()[i];
      const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
      out.data()[i] = is_nan ? word : (word + 0x1000) & ~0x1fffU;
    }
  };
  const Tensor out = call.Temporary(kCardlessF32, values.sizes());
  Launch(call, kernel, Writes(out),
         Reads(call.Flatten(call.Cast(values, kCardlessF32))));
  return call.Cast(out, values.dtype());
}

// The projection from a token's streams to its gates: n that read the streams,
// n that write them, and n * n that mix them if `alpha` has a third entry.
struct GateProjection {
  GateProjection(Call call, const Streams& streams, Layout x, Tensor given_phi,
                 Tensor alpha, Tensor given_gamma)
      : n(x.size(-2)), parts(alpha.numel() == 2 ? 2 : 3) {
    AcceptNonEmpty(call, "x", x);
    alpha = streams.Weight("alpha", alpha, {parts});
    const int64_t gates = 2 * n + (parts == 3 ? n * n : 0);
    phi = streams.Weight("phi", given_phi, {gates, n * x.size(-1)});
    if (given_gamma)
      gamma =
          call.Flatten(streams.Weight("gamma", given_gamma, {n, x.size(-1)}));
    weight = Multiplied(call, phi, gamma);
    gains = call.Temporary(streams.type(), {gates});
    for (int i = 0; i < parts; ++i)
      call.Copy(Part(gains, i), alpha.Narrow(0, i, 1));
  }

  Tensor Part(Tensor gates, int part) const {
    return gates.Narrow(gates.rank() - 1, part * n, part == 2 ? n * n : n);
  }

  int64_t n;
  int parts;
  Tensor phi;
  Tensor gamma;
  Tensor weight;
  Tensor gains;  // Each gate's entry of `alpha`.
};

struct InverseRootMean : OnWideFloats<1> {
  static auto Apply(auto sum, auto count, auto eps) {
    return 1 / Sqrt(sum / count + eps);
  }
};

struct GateLogit : OnWideFloats<4> {
  static auto Apply(auto mix, auto inverse_rms, auto gain, auto bias) {
    return mix * inverse_rms * gain + bias;
  }
};

struct OpenGate : OnWideFloats<1> {
  static auto Apply(auto logit, auto range, auto least) {
    return range * Sigmoid(logit) + least;
  }
};

struct OpenGateGradient : OnWideFloats<2> {
  static auto Apply(auto grad, auto gate, auto range, auto least) {
    return grad * (gate - least) * (1 - (gate - least) / range);
  }
};

struct MhcPre {
  static constexpr auto kOp = "npu::npu_mhc_pre";
  static constexpr auto kSignature =
      "(Tensor x, Tensor phi, Tensor alpha, Tensor bias, *, Tensor? "
      "gamma=None, "
      "float norm_eps=1e-6, float hc_eps=1e-6, int out_flag=0, "
      "int inner_precise=0) -> (Tensor, Tensor, Tensor, Tensor, Tensor, "
      "Tensor)";
  static constexpr auto kBackward =
      "x, phi, alpha, bias, gamma: npu_mhc_pre_backward(x, phi, alpha, grad0, "
      "grad1, grad2, result3, result4, result5, result1, gamma, hc_eps)";
  static constexpr auto kSizes =
      "*tokens, n, width = x.shape\n"
      "[*tokens, width], [*tokens, n], "
      "[*tokens, n, n] if alpha.numel() == 3 else [1], tokens, "
      "[*tokens, phi.size(0)], [*tokens, n]";

  static std::array<Tensor, 6> Plan(Call call, Tensor x, Tensor phi,
                                    Tensor alpha, Tensor bias, Tensor gamma,
                                    double norm_eps, double hc_eps,
                                    int64_t out_flag, int64_t inner_precise) {
    AcceptValues(call, "out_flag", out_flag, {0, 1});
    AcceptValues(call, "inner_precise", inner_precise, {0, 1});
    const Streams streams(call, x);
    const GateProjection projection(call, streams, x, phi, alpha, gamma);
    const int64_t n = projection.n;
    const int64_t width = x.size(-1);
    const int64_t gates = phi.size(0);
    const Tensor wide = streams.Take("x", x, {n, width});
    const Tensor rows = call.Reshape(wide, {wide.size(0), n * width});
    const Tensor inverse_rms = Map<InverseRootMean>(
        call, {streams.Dot(rows, rows, {1}), n * width, norm_eps},
        streams.New({1}));
    const bool rounds = inner_precise == 1;
    const Tensor left =
        rounds ? AsHf32(call, Multiplied(call, rows, projection.gamma)) : rows;
    const Tensor right =
        rounds ? AsHf32(call, projection.phi) : projection.weight;
    const Tensor mix =
        Contract(call, {}, streams.New({gates}), left, right.MoveLast(0));
    const Tensor logits =
        Map<GateLogit>(call,
                       {mix, inverse_rms, projection.gains,
                        streams.Weight("bias", bias, {gates})},
                       streams.New({gates}));
    const Tensor reads = Map<OpenGate>(
        call, {projection.Part(logits, 0), 1, hc_eps}, streams.New({n}));
    const Tensor writes = Map<OpenGate>(
        call, {projection.Part(logits, 1), 2, 0}, streams.New({n}));
    const Tensor input = streams.Dot(wide, reads.Unsqueeze(2), {1, width});
    std::array<Tensor, 6> results = {
        streams.Give(call.Cast(input, x.dtype()), {width}),
        streams.Give(writes, {n}),
        projection.parts == 3
            ? streams.Give(
                  call.Copy(streams.New({n * n}), projection.Part(logits, 2)),
                  {n, n})
            : Fill<kWideFloats>(call, call.Temporary(streams.type(), {1}), 0)};
    if (out_flag == 1) {
      results[3] = streams.Give(inverse_rms, {});
      results[4] = streams.Give(mix, {gates});
      results[5] = streams.Give(reads, {n});
    }
    return results;
  }
};

struct MhcPreBackward : OnWideFloats<6> {
  static constexpr auto kOp = "npu::npu_mhc_pre_backward";
  static constexpr auto kSignature =
      "(Tensor x, Tensor phi, Tensor alpha, Tensor grad_h_in, "
      "Tensor grad_h_post, Tensor grad_h_res, Tensor inv_rms, Tensor h_mix, "
      "Tensor h_pre, Tensor h_post, Tensor? gamma=None, float hc_eps=1e-6, "
      "Tensor? grad_x_post=None, int inner_precise=0) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "x, phi, alpha, [phi.size(0)], [*x.shape[-2:]]";

  // This is the gradient of `x` through the norm and the layer's input.
  static auto Apply(auto x, auto dot, auto inverse_rms, auto read, auto grad,
                    auto other, auto count) {
    return read * grad - x * (dot * inverse_rms * inverse_rms / count) + other;
  }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, phi);
    CARDLESS_ARGUMENT(Tensor, alpha);
    CARDLESS_ARGUMENT(Tensor, grad_h_in);
    CARDLESS_ARGUMENT(Tensor, grad_h_post);
    CARDLESS_ARGUMENT(Tensor, grad_h_res);
    CARDLESS_ARGUMENT(std::optional<Tensor>, inv_rms);
    CARDLESS_ARGUMENT(std::optional<Tensor>, h_mix);
    CARDLESS_ARGUMENT(std::optional<Tensor>, h_pre);
    CARDLESS_ARGUMENT(Tensor, h_post);
    CARDLESS_ARGUMENT(Tensor, gamma);
    CARDLESS_ARGUMENT(double, hc_eps);
    CARDLESS_ARGUMENT(Tensor, grad_x_post);
    CARDLESS_ARGUMENT(int64_t, inner_precise);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    if (!in.inv_rms || !in.h_mix || !in.h_pre)
      call.Fail(kCardlessRuntimeError,
                "the gradient of npu_mhc_pre needs `out_flag=1`");
    // This only permits a lower precision, which the gradient does not use.
    AcceptValues(call, "inner_precise", in.inner_precise, {0, 1});
    const Streams streams(call, in.x);
    const GateProjection projection(call, streams, in.x, in.phi, in.alpha,
                                    in.gamma);
    const int64_t n = projection.n;
    const int64_t width = in.x.size(-1);
    const int64_t gates = in.phi.size(0);
    const Tensor x = streams.Take("x", in.x, {n, width});
    const Tensor grad =
        streams.Take("grad_h_in", in.grad_h_in, {width}).Unsqueeze(1);
    const Tensor inverse_rms =
        streams.Take("inv_rms", *in.inv_rms, {}).Unsqueeze(1);
    const Tensor mix = streams.Take("h_mix", *in.h_mix, {gates});
    const Tensor reads = streams.Take("h_pre", *in.h_pre, {n});

    const Tensor grad_logits = streams.New({gates});
    Map<OpenGateGradient>(
        call,
        {streams.Dot(x, grad, {n, 1}).Arrange({0, 1}), reads, 1, in.hc_eps},
        projection.Part(grad_logits, 0));
    Map<OpenGateGradient>(call,
                          {streams.Take("grad_h_post", in.grad_h_post, {n}),
                           streams.Take("h_post", in.h_post, {n}), 2, 0},
                          projection.Part(grad_logits, 1));
    if (projection.parts == 3) {
      call.Copy(projection.Part(grad_logits, 2).Split(1, n),
                streams.Take("grad_h_res", in.grad_h_res, {n, n}));
    }
    const auto sum = [&](Tensor terms, const Shape& dims) {
      return Invoke(call, "aten::sum.dim_IntList", terms, dims);
    };
    const Tensor grad_normed = Multiplied(call, grad_logits, inverse_rms);
    const Tensor grad_gains = Multiplied(call, grad_normed, mix);
    const Tensor grad_alpha =
        call.Temporary(streams.type(), {projection.parts});
    for (int i = 0; i < projection.parts; ++i)
      call.Copy(grad_alpha.Narrow(0, i, 1),
                sum(projection.Part(grad_gains, i), {0, 1}));

    const Tensor grad_mix = Multiplied(call, grad_normed, projection.gains);
    const Shape rows = {x.size(0), n * width};
    const Tensor grad_weight =
        Invoke(call, "aten::mm", grad_mix.MoveLast(0), call.Reshape(x, rows));
    const Tensor other =
        streams.Take("grad_x_post", in.grad_x_post, {n, width});
    const Tensor direct =
        Map<MhcPreBackward>(call,
                            {x, streams.Dot(grad_mix, mix, {1}).Unsqueeze(2),
                             inverse_rms.Unsqueeze(2), reads.Unsqueeze(2), grad,
                             Value(other).Or(0), n * width},
                            streams.New({n, width}));
    const Tensor grad_x =
        Contract(call, {}, streams.New({n * width}), grad_mix,
                 projection.weight, call.Reshape(direct, rows));
    const Tensor grad_gamma =
        in.gamma ? sum(Multiplied(call, grad_weight, projection.phi), {0})
                 : Fill<kWideFloats>(
                       call, call.Temporary(streams.type(), {n * width}), 0);
    return {streams.Give(call.Cast(grad_x, in.x.dtype()), {n, width}),
            Multiplied(call, grad_weight, projection.gamma), grad_alpha,
            sum(grad_logits, {0}), call.Reshape(grad_gamma, {n, width})};
  }
};

// Stream j becomes h_post[j] h_out plus the sum of h_res[i, j] x[i] over i.
struct MhcPost {
  static constexpr auto kOp = "npu::npu_mhc_post";
  static constexpr auto kSignature =
      "(Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post) -> Tensor";
  static constexpr auto kBackward =
      "x, h_res, h_out, h_post: npu_mhc_post_backward(grad, x, h_res, h_out, "
      "h_post)";
  static constexpr auto kSizes = "x";

  static Tensor Plan(Call call, Tensor x, Tensor mixing, Tensor output,
                     Tensor writes) {
    const Streams streams(call, x);
    const int64_t n = x.size(-2);
    const Shape each = {n, x.size(-1)};
    AcceptDtypeOf(call, "h_out", output, "x", x);
    const Tensor wide = streams.Take("x", x, each);
    mixing = streams.Take("h_res", mixing, {n, n});
    const Tensor sums =
        Invoke(call, "aten::addcmul",
               mixing ? streams.Times(mixing.MoveLast(1), wide) : wide,
               streams.Take("h_post", writes, {n}).Unsqueeze(2),
               streams.Take("h_out", output, {each[1]}).Unsqueeze(1));
    return streams.Give(call.Cast(sums, x.dtype()), each);
  }
};

struct MhcPostBackward {
  static constexpr auto kOp = "npu::npu_mhc_post_backward";
  static constexpr auto kSignature =
      "(Tensor grad_y, Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post) "
      "-> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "x, resized(x, -1, x.size(-2)), h_out, h_post";

  static std::array<Tensor, 4> Plan(Call call, Tensor grad, Tensor x,
                                    Tensor mixing, Tensor output,
                                    Tensor writes) {
    const Streams streams(call, x);
    const int64_t n = x.size(-2);
    const int64_t width = x.size(-1);
    AcceptDtypeOf(call, "h_out", output, "x", x);
    grad = streams.Take("grad_y", grad, {n, width});
    mixing = streams.Take("h_res", mixing, {n, n});
    output = streams.Take("h_out", output, {width}).Unsqueeze(1);
    writes = streams.Take("h_post", writes, {n}).Unsqueeze(2);
    const Tensor grad_x =
        call.Copy(call.Temporary(x.dtype(), grad.sizes()),
                  mixing ? streams.Times(mixing, grad) : grad);
    const Tensor grad_mixing =
        mixing
            ? streams.Times(streams.Take("x", x, {n, width}), grad.MoveLast(1))
            : Fill<kWideFloats>(call, streams.New({n, n}), 0);
    return {streams.Give(grad_x, {n, width}), streams.Give(grad_mixing, {n, n}),
            streams.Give(
                call.Cast(streams.Dot(grad, writes, {1, width}), x.dtype()),
                {width}),
            streams.Give(streams.Dot(grad, output, {n, 1}), {n})};
  }
};

}  // namespace

CARDLESS_EXPORT(MhcPre, MhcPreBackward, MhcPost, MhcPostBackward);

}  // namespace cardless
