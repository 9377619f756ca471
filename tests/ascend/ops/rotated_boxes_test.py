"""Rotated boxes. The formula finds an overlap from its vertices, and not by clipping."""

import cmath
from functools import partial

import pytest
import torch
from support import assert_ran, sample
from vendor_support import assert_refused, check_formula

import torch_npu


def boxes(*shape):
    return torch.rand(*shape, 5) * torch.tensor([12, 12, 9, 9, 360]) + torch.tensor(
        [0, 0, 2, 2, -180]
    )


def with_corners(box):
    centre, size, angle = box.split(2, -1)
    return torch.cat([centre - size / 2, centre + size / 2, angle], -1)


def corners(box):
    x, y, w, h, angle = box.tolist()
    turn = cmath.rect(1, angle * cmath.pi / 180)
    signs = (1, 1), (-1, 1), (-1, -1), (1, -1)
    return [complex(x, y) + turn * complex(a * w, b * h) / 2 for a, b in signs]


def cross(a, b):
    return (a.conjugate() * b).imag


def sides(points):
    return [(a, b - a) for a, b in zip(points, points[1:] + points[:1], strict=True)]


def overlap(box, other):
    first, second = corners(box), corners(other)
    edges = sides(first) + sides(second)
    crossings = [
        a + u * cross(b - a, v) / cross(u, v) for a, u in sides(first) for b, v in sides(second)
    ]
    points = [
        p for p in first + second + crossings if all(cross(u, p - a) > -1e-9 for a, u in edges)
    ]
    middle = sum(points) / max(len(points), 1)
    points.sort(key=lambda p: cmath.phase(p - middle))
    return sum(cross(a, u) for a, u in sides(points)) / 2


def overlaps(first, second, unit=None):
    shared = [
        [[overlap(a, b) for b in bs] for a in group]
        for group, bs in zip(first, second, strict=True)
    ]
    shared = torch.tensor(shared, dtype=torch.float64)
    own, others = first[..., 2:4].prod(-1)[:, :, None], second[..., 2:4].prod(-1)[:, None]
    return shared / {None: 1, 0: own + others - shared, 1: own}[unit]


@pytest.mark.parametrize("unit", [None, 0, 1])
@pytest.mark.parametrize("trans", [False, True])
def test_overlaps(mode, unit, trans):
    name = "npu_rotated_overlaps" if unit is None else "npu_rotated_iou"
    function = partial(getattr(torch_npu, name), trans=trans, **({"mode": 1} if unit else {}))
    pair = boxes(2, 5), boxes(2, 4)
    expected = overlaps(*pair, unit)
    assert expected.count_nonzero() > 5
    given = map(with_corners, pair) if trans else pair
    check_formula(function, lambda *_: expected, *given, op=f"npu::{name}", path="precompiled")


def test_a_box_overlaps_itself_fully():
    same = boxes(1, 30).npu()
    torch.testing.assert_close(
        torch_npu.npu_rotated_iou(same, same).cpu()[0].diag(), torch.ones(30)
    )


@pytest.mark.parametrize(("least", "most"), [(0, -1), (0.5, -1), (0, 3)])
def test_suppression(least, most):
    given, scores, kept = boxes(25), torch.rand(25), []
    for i in scores.argsort(descending=True).tolist():
        ious = overlaps(given[None, [i]], given[None, kept], 0)
        if scores[i] >= least and len(kept) != most and not (ious > 0.2).any():
            kept.append(i)
    mirrored = with_corners(given) * torch.tensor([1, 1, 1, 1, -1])
    for layout, each in enumerate([given, mirrored]):
        indices, count = torch_npu.npu_nms_rotated(
            each.npu(), scores.npu(), 0.2, least, most, layout
        )
        assert (indices.tolist(), count.tolist()) == (kept, [len(kept)])
    assert_ran("npu::npu_nms_rotated", "precompiled")


def test_coding(mode):
    anchors, truths = (with_corners(boxes(2, 7) * torch.tensor([1, 1, 1, 1, 0.3])).mT for _ in "ab")
    weight = torch.tensor([10, 9, 5, 4, 2.0])

    def encode(anchors, truths, weight):
        (low, high, angle), (gt_low, gt_high, gt_angle) = anchors.split(2, 1), truths.split(2, 1)
        shift = (gt_low + gt_high - low - high) / 2 / (high - low)
        growth = ((gt_high - gt_low) / (high - low)).log()
        turn = gt_angle.deg2rad().tan() - angle.deg2rad().tan()
        return torch.cat([shift, growth, turn], 1) * weight[:, None]

    def check(name, formula, other):
        function = getattr(torch_npu, name)
        return check_formula(
            function, formula, anchors, other, weight, op=f"npu::{name}", path=mode
        )

    deltas = check("npu_rotated_box_encode", encode, truths)
    check("npu_rotated_box_decode", lambda *_: truths, deltas)


def test_bad_shapes_are_refused():
    assert_refused("`query_boxes`", torch_npu.npu_rotated_iou, boxes(2, 3), boxes(1, 3))
    assert_refused("`scores`", torch_npu.npu_nms_rotated, boxes(3), sample(2), 0.5)
    x = sample(1, 5, 2)
    assert_refused("`weight`", torch_npu.npu_rotated_box_decode, x, x, sample(4))
