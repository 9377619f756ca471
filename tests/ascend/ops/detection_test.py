"""The vendor's operators on boxes and regions."""

import itertools
import math

import pytest
import torch
from support import to_npu, with_gradients
from vendor_support import assert_refused, check_formula

import torch_npu as npu

DTYPES = [torch.float16, torch.float32, torch.float64]
KERNEL = "precompiled"


def boxes(*shape):
    """Returns random boxes whose corners are exact in float16."""
    low = torch.randint(0, 40, (*shape, 2)) / 2
    return torch.cat([low, low + torch.randint(4, 40, (*shape, 2)) / 2], -1)


def area(box, margin=0):
    return (box[..., 2:] - box[..., :2] + margin).clamp(min=0).prod(-1)


def meet(a, b):
    return torch.cat([a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:])], -1)


def centre_and_size(box):
    return (box[..., :2] + box[..., 2:]) / 2, box[..., 2:] - box[..., :2]


@pytest.mark.parametrize("by_truth", [0, 1])
@pytest.mark.parametrize("name", ["npu_iou", "npu_ptiou"])
def test_iou(mode, name, by_truth):
    def formula(a, truths):
        b = truths[:, None]
        shared = area(meet(a, b))
        return shared / (area(b, 0.01) + (0 if by_truth else area(a, 0.01) - shared))

    (result,) = check_formula(
        lambda a, b: [getattr(npu, name)(a, b, by_truth)],
        formula,
        boxes(9),
        boxes(4),
        op=f"npu::{name}",
        path=mode,
        dtypes=[torch.float32],
        error=1e-3,
    )
    assert result.equal(result.half().float())


def similarity(name, a, b):
    shared = area(meet(a, b))
    union = area(a) + area(b) - shared
    iou = shared / union
    hull = a[..., 2:].maximum(b[..., 2:]) - a[..., :2].minimum(b[..., :2])
    if name == "npu_giou":
        return iou - (hull.prod(-1) - union) / hull.prod(-1)
    (centre, size), (gt_centre, gt_size) = centre_and_size(a), centre_and_size(b)
    diou = iou - (centre - gt_centre).square().sum(-1) / hull.square().sum(-1)
    v = (2 / math.pi * (torch.atan2(*size.unbind(-1)) - torch.atan2(*gt_size.unbind(-1)))) ** 2
    return diou if name == "npu_diou" else diou - v * (v / (1 - iou + v + 1e-9)).detach()


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("name", ["npu_giou", "npu_diou", "npu_ciou"])
def test_iou_losses(name, dtype):
    def formula(*columns):
        a, b = (torch.cat([c[:2] - c[2:] / 2, c[:2] + c[2:] / 2]).t() for c in columns)
        return similarity(name, a, b).unsqueeze(1 if name == "npu_giou" else 0)

    check_formula(
        with_gradients(lambda a, b: getattr(npu, name)(a, b, True, False)),
        with_gradients(formula),
        *(torch.rand(2, 4, 20) * 4 + 1).to(dtype),
        op=f"npu::{name}",
        path=KERNEL,
    )


@pytest.mark.parametrize("name", ["npu_diou", "npu_ciou"])
def test_iou_losses_of_all_pairs(name):
    check_formula(
        lambda a, b: getattr(npu, name)(a.t(), b.t(), False, True),
        lambda a, b: similarity(name, a, b[:, None]),
        boxes(5),
        boxes(3),
        op=f"npu::{name}",
        path=KERNEL,
    )


MEANS, STDS = torch.tensor([0.1, -0.2, 0.3, 0]), torch.tensor([0.5, 0.25, 2, 1.5])
MOMENTS = torch.cat([MEANS, STDS]).tolist()


def test_bounding_box_encode(mode):
    def formula(*pair):
        (centre, size), (gt_centre, gt_size) = map(centre_and_size, pair)
        deltas = [(gt_centre - centre) / (size + 1), ((gt_size + 1) / (size + 1)).log()]
        return (torch.cat(deltas, 1) - MEANS) / STDS

    check_formula(
        lambda a, b: npu.npu_bounding_box_encode(a, b, *MOMENTS),
        formula,
        *boxes(2, 9),
        op="npu::npu_bounding_box_encode",
        path=mode,
        error=2e-3,
    )


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_bounding_box_decode(mode, dtype):
    def formula(rois, deltas):
        centre, size = centre_and_size(rois)
        shift, growth = (deltas * STDS + MEANS).chunk(2, 1)
        centre, size = centre + (size + 1) * shift, (size + 1) * growth.exp().clamp(0.25, 4) - 1
        corners = torch.cat([centre - size / 2, centre + size / 2], 1)
        return corners.clamp(min=0).minimum(torch.tensor([39, 29] * 2))

    check_formula(
        lambda a, b: npu.npu_bounding_box_decode(a, b, *MOMENTS, [30, 40], 0.25),
        formula,
        boxes(20).to(dtype),
        torch.randn(20, 4).to(dtype),
        op="npu::npu_bounding_box_decode",
        path=mode,
    )


def test_yolo_boxes_encode(mode):
    def formula(anchors, truths, stride):
        (centre, size), (gt_centre, gt_size) = centre_and_size(anchors), centre_and_size(truths)
        in_cell = ((gt_centre - centre) / stride[:, None] + 0.5).clamp(1e-6, 1 - 1e-6)
        return torch.cat([in_cell, (gt_size / size).log()], 1)

    arguments = *boxes(2, 9), torch.randint(8, 33, [9]).int()
    op = "npu::npu_yolo_boxes_encode"
    check_formula(npu.npu_yolo_boxes_encode, formula, *arguments, op=op, path=mode)


def test_anchor_response_flags():
    truths = torch.tensor([[0.0, 0, 2, 2], [8, 8, 12, 12]], device="npu")
    flags = npu.npu_anchor_response_flags(truths, [2, 3], [4, 8], 2)
    assert flags.tolist() == [1, 1, *[0] * 8, 1, 1]
    with pytest.raises(IndexError, match="box 1 is outside"):
        npu.npu_anchor_response_flags(truths, [1, 3], [4, 8], 2).cpu()


@pytest.mark.parametrize(
    ("assign_all", "expected"), [(True, [1, 2, 2, -1]), (False, [1, 2, -1, -1])]
)
def test_grid_assign_positive(assign_all, expected):
    overlaps = torch.tensor([[0.6, 0.1, 0.1, 0.9], [0.2, 0.4, 0.4, 0.1]], device="npu")
    (best, truth), (gt_best, box) = overlaps.max(0), overlaps.max(1)
    flags = torch.tensor([1, 1, 1, 0], device="npu").byte()
    tensors = best * 0 - 1, overlaps, flags, best, truth.int(), gt_best, box.int()
    assert npu.npu_grid_assign_positive(*tensors, 2, 0.5, 0, assign_all).tolist() == expected


def survivors(box, scores, least):
    kept = []
    for i in scores.argsort(descending=True, stable=True).tolist():
        shared = area(meet(box[i], box[kept]))
        if (
            scores[i] > least
            and not (shared > 0.3 * (area(box[i]) + area(box[kept]) - shared)).any()
        ):
            kept.append(i)
    return kept


@pytest.mark.parametrize("most", [0, 3, 40])
def test_nms_v4(most):
    box, scores = boxes(30).double(), torch.rand(30).double()
    thresholds = torch.tensor([0.3, 0.25], dtype=torch.float64, device="npu")
    indices, count = npu.npu_nms_v4(box.npu(), scores.npu(), most, *thresholds)
    kept = survivors(box, scores, 0.25)[:most]
    assert (indices.tolist(), count.item()) == (kept + [0] * (most - len(kept)), len(kept))


def test_nms_with_mask():
    rows = torch.cat([boxes(30), torch.linspace(1, 0.1, 30)[:, None]], 1).double()
    given, indices, mask = npu.npu_nms_with_mask(rows.npu(), 0.3)
    assert given.cpu().equal(rows)
    assert indices[mask.bool()].tolist() == survivors(rows[:, :4], rows[:, 4], 0)


@pytest.mark.parametrize("most", [5, 20])
@pytest.mark.parametrize("sets", [1, 3])
def test_batch_nms(sets, most):
    def formula(box, scores):
        table, counts = torch.zeros(2, most, 6).double(), []
        for image, (b, s) in enumerate(zip(box.expand(2, 12, 3, 4), scores, strict=True)):
            rows = [
                [*b[i, c].tolist(), s[i, c].item(), c]
                for c in range(3)
                for i in survivors(b[:, c], s[:, c], 0.2)[:4]
            ]
            rows = sorted(rows, key=lambda row: -row[4])[:most]
            table[image, : len(rows)] = torch.tensor(rows)
            counts.append(len(rows))
        return table[..., :4], table[..., 4], table[..., 5], torch.tensor(counts)

    check_formula(
        lambda b, s: npu.npu_batch_nms(b, s, 0.2, 0.3, 4, most),
        formula,
        boxes(2, 12, sets),
        torch.rand(2, 12, 3),
        op="npu::npu_batch_nms",
        path=KERNEL,
    )


ROIS = torch.tensor([[1, 1, 2, 11, 9], [0, -5, -4, 30, 21], [1, 3, 3, 3.5, 3.5], [0, 9, 8, 2, 1]])


def roi_align(images, samples, end_mode):
    def axis(low, high, bins, size):
        length = (high + (end_mode == 1) - low) / 2
        length = length if end_mode > 1 else max(length, 1)
        grid = samples or max(math.ceil(length / bins), 0)
        steps = (torch.arange(bins * grid).double() + 0.5) / (bins * grid or 1)
        places = (low / 2 - 0.5 * (end_mode > 1) + length * steps).view(bins, grid, 1)
        tents = (1 - (places.clamp(0, size - 1) - torch.arange(size)).abs()).clamp(min=0)
        return (tents * (places >= -1) * (places <= size)).sum(1) / (grid or 1)

    return torch.stack(
        [
            axis(y1, y2, 2, 6) @ images[int(i)] @ axis(x1, x2, 3, 7).t()
            for i, x1, y1, x2, y2 in ROIS.tolist()
        ]
    )


@pytest.mark.parametrize(("samples", "end_mode"), [(2, 0), (0, 1), (3, 2), (0, 3)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_roi_align(dtype, samples, end_mode):
    def both(x, rois, grad):
        return (
            npu.npu_roi_align(x, rois, 0.5, 2, 3, samples, end_mode),
            npu.npu_roi_alignbk(grad, rois, x.shape, 3, 2, 0.5, samples, end_mode),
        )

    def formula(x, rois, grad):
        return torch.autograd.functional.vjp(lambda x: roi_align(x, samples, end_mode), x, grad)

    arguments = (t.to(dtype) for t in (torch.randn(2, 3, 7, 6).mT, ROIS, torch.randn(4, 3, 2, 3)))
    check_formula(both, formula, *arguments, op="npu::npu_roi_align", path=KERNEL)


@pytest.mark.parametrize(
    ("roi", "message"),
    [
        ([2, 0, 0, 1, 1], "image 2"),
        ([0, 0, 0, 1e30, 1], "too large"),
        ([0, math.nan, 0, 1, 1], "finite"),
    ],
)
def test_a_bad_region_is_reported(roi, message):
    images, rois = to_npu((torch.ones(2, 1, 4, 4), torch.tensor([roi]).float()))
    with pytest.raises((RuntimeError, IndexError), match=message):
        npu.npu_roi_align(images, rois, 1, 2, 2, 0, 0).cpu()


@pytest.mark.parametrize("dtype", DTYPES)
def test_ps_roi_pooling(dtype):
    def span(low, high, i):
        start, step = round(low) / 2, max((round(high) + 1 - round(low)) / 2, 0.1) / 2
        ends = math.floor(start + i * step), math.ceil(start + (i + 1) * step)
        return slice(*(max(end, 0) for end in ends))

    def formula(x):
        result = x.new_zeros(4, 3, 2, 2)
        for (r, (n, x1, y1, x2, y2)), i, j in itertools.product(
            enumerate(ROIS.tolist()), [0, 1], [0, 1]
        ):
            pixels = x[int(n), 2 * i + j :: 4, span(y1, y2, i), span(x1, x2, j)].flatten(1)
            result[r, :, i, j] = pixels.sum(1) / max(pixels.size(1), 1)
        return result

    check_formula(
        with_gradients(lambda x: npu.npu_ps_roi_pooling(x, ROIS.view(2, 2, 5).mT.to(x), 0.5, 2, 3)),
        with_gradients(formula),
        torch.randn(2, 12, 6, 7).to(dtype),
        op="npu::npu_ps_roi_pooling",
        path=KERNEL,
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_deformable_conv2d(mode, dtype):
    def formula(x, weight, offset, bias):
        dx, dy, factor = offset.view(2, 3, 2, 2, 3, 3, 4).unbind(1)
        ys = dy + torch.arange(2).view(2, 1, 1, 1) + 2 * torch.arange(3).view(3, 1) - 1
        xs = dx + 2 * torch.arange(3).view(3, 1, 1) + torch.arange(4) - 2
        rows, columns = ((1 - (p[..., None] - torch.arange(5)).abs()).relu() for p in (ys, xs))
        samples = torch.einsum(
            "ngcyx,ngijhwy,ngijhwx,ngijhw->ngcijhw", x.view(2, 2, 2, 5, 5), rows, columns, factor
        )
        result = torch.einsum("ngcijhw,gocij->ngohw", samples, weight.view(2, 3, 2, 2, 3))
        return result.flatten(1, 2) + bias.view(6, 1, 1)

    options = [2, 3], [1, 1, 2, 1], [1, 0, 2, 1], [1, 1, 1, 2], 2, 2
    shapes = [2, 4, 5, 5], [6, 2, 2, 3], [2, 36, 3, 4], [6]
    x, weight, offset, bias = (torch.randn(shape) for shape in shapes)
    offset = (offset * 4).floor() / 4 + 0.125  # No sample is on a pixel, where the slope jumps.
    check_formula(
        with_gradients(lambda *tensors: npu.npu_deformable_conv2d(*tensors, *options)[0]),
        with_gradients(formula),
        *(tensor.to(dtype) for tensor in (x, weight, offset, bias)),
        op="npu::npu_deformable_conv2d",
        path=mode,
    )


def test_nothing_to_detect():
    none, images = torch.empty(0, 5, device="npu"), torch.ones(1, 2, 3, 3, device="npu")
    assert npu.npu_iou(none[:, :4], boxes(2).npu()).cpu().shape == (2, 0)
    assert npu.npu_giou(none.t()[:4], none.t()[:4], True).cpu().shape == (0, 1)
    assert npu.npu_nms_with_mask(none, 0.5)[2].tolist() == []
    pooled = npu.npu_roi_align(images, none, 1, 2, 2, 0, 0)
    assert not npu.npu_roi_alignbk(pooled, none, images.shape, 2, 2, 1, 0).any()


BOX, IMAGE = torch.ones(4, 4), torch.ones(1, 4, 3, 3)
WINDOW = [3, 3], [1] * 4, [0] * 4


@pytest.mark.parametrize(
    ("message", "name", "arguments"),
    [
        ("`gtboxes` has the shape", "npu_iou", (BOX, BOX[:, :3])),
        ("`is_cross`", "npu_giou", (BOX, BOX, True, True)),
        ("`is_cross`", "npu_ciou_backward", (BOX[0], BOX, BOX, None)),
        ("`mode` is 2", "npu_iou", (BOX, BOX, 2)),
        ("`gtboxes` has the shape", "npu_diou", (BOX, BOX[:, :3])),
        ("`max_shape`", "npu_bounding_box_decode", (BOX, BOX, *MOMENTS, [9], 0.1)),
        ("`stride` is 0", "npu_anchor_response_flags", (BOX, [2, 2], [0, 1], 1)),
        ("`transpose_box`", "npu_batch_nms", (IMAGE, IMAGE[0], 0, 0, 1, 1, False, True)),
        ("`rois` has the shape", "npu_roi_align", (IMAGE, BOX, 1, 2, 2, 0, 0)),
        ("`self` has the shape", "npu_ps_roi_pooling", (IMAGE, ROIS.t()[None], 1, 2, 2)),
        ("`offset` has the shape", "npu_deformable_conv2d", (IMAGE, IMAGE, IMAGE, None, *WINDOW)),
    ],
)
def test_refusals(message, name, arguments):
    assert_refused(message, getattr(npu, name), *arguments)
