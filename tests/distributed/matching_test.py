"""Calls are matched by their order, so ranks that lose count must not get each other's data."""

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks

import cardless


def full(value, size=4):
    return torch.full((size,), float(value), device=torch.accelerator.current_device_index())


def broadcast_object(rank, step):
    objects = [step if rank == 0 else None]
    dist.broadcast_object_list(objects, 0)
    return objects[0]


def gather_objects(rank, step):
    objects = [None, None]
    dist.all_gather_object(objects, step)
    return objects[1 - rank]


def scatter_objects(rank, step):
    objects = [None]
    dist.scatter_object_list(objects, [step, step], 0)
    return objects[0]


def send_object(rank, step):
    objects = [step if rank == 0 else None]
    (dist.recv_object_list if rank else dist.send_object_list)(objects, 1 - rank)
    return objects[0]


def average_twice(rank, step):
    first, second = full(step), full(step)
    dist.all_reduce(first, dist.ReduceOp.AVG)
    dist.all_reduce(second, dist.ReduceOp.AVG)
    return (first + second)[0].item() / 2


def caught(function, *arguments):
    """Returns the function's result, or the message of its error."""
    try:
        result = function(*arguments)
        torch.accelerator.synchronize()
    except RuntimeError as error:
        return str(error)
    return result


def stray_call(rank, exchange):
    if exchange is send_object:
        return (dist.recv if rank else dist.send)(full(0, 9), 1 - rank)
    return dist.all_reduce(full(0, 9))


def after_a_stray_call(rank, size, exchange, odd_rank, is_extra):
    """One rank makes a call of its own, in place of the first step or before it."""
    if rank == odd_rank:
        assert "the ranks disagree" in caught(stray_call, rank, exchange)
    errors = []
    for step in range(rank == odd_rank and not is_extra, 5):
        result = caught(exchange, rank, step)
        if isinstance(result, str):
            errors.append(result)
        else:
            assert result == step
    assert not is_extra or "out of step" in errors[-1] or "has left the group" in errors[-1]
    x = full(1)
    dist.all_reduce(x, group=dist.new_group())
    assert x.tolist() == [2] * 4


@pytest.mark.parametrize("is_extra", [False, True])
@pytest.mark.parametrize("odd_rank", [0, 1])
@pytest.mark.parametrize(
    "exchange", [broadcast_object, gather_objects, scatter_objects, send_object, average_twice]
)
def test_no_step_gets_the_data_of_another(exchange, odd_rank, is_extra):
    on_ranks(2, after_a_stray_call, exchange, odd_rank, is_extra)


def total(value, size=4):
    x = full(value, size)
    dist.all_reduce(x)
    return x[0].item()


def through_one_helper(rank, size):
    if rank == 0:
        assert "the ranks disagree" in caught(total, 0, 9)
    results = [caught(total, 10**step) for step in range(3)]
    assert all(isinstance(result, str) for result in results), results
    assert any("out of step" in result or "has left" in result for result in results)


def test_ranks_are_out_of_step_though_every_call_is_on_one_line():
    on_ranks(2, through_one_helper)


def in_step(rank, size):
    for step in range(3):
        x = full(step, 4 + rank * (step == 1))
        result = caught(dist.all_reduce, x)
        assert "the ranks disagree" in result if step == 1 else x.tolist() == [2 * step] * 4
    assert [broadcast_object(rank, step) for step in range(3)] == [0, 1, 2]

    # The wait for the device raises only the first of these two errors.
    works = [dist.all_reduce(full(0, length + rank), async_op=True) for length in (2, 6)]
    assert "float32[2]" in caught(lambda: None)
    with pytest.raises(RuntimeError, match=r"float32\[6\]"):
        works[1].wait()
    assert not works[1].is_success()
    work = dist.all_reduce(x, async_op=True)
    work.wait()
    assert x.tolist() == [8] * 4
    assert work.is_success()


def test_ranks_that_stay_in_step_go_on_and_each_work_keeps_its_error():
    on_ranks(2, in_step)


def tagged(rank, size):
    def exchange(peer, sent_tags, received_tags):
        boxes = [full(-1) for _ in received_tags]
        calls = [dist.P2POp(dist.isend, full(tag), peer, tag=tag) for tag in sent_tags]
        calls += [
            dist.P2POp(dist.irecv, box, peer, tag=tag)
            for box, tag in zip(boxes, received_tags, strict=True)
        ]
        for work in dist.batch_isend_irecv(calls):
            work.wait()
        return [box[0].item() for box in boxes]

    def count():
        return sum(each.count for each in cardless.findings() if each.rule == "message-tag")

    for peer in (1 - rank, rank):
        assert exchange(peer, [3, 7], [3, 7]) == [3, 7]
    assert cardless.findings() == []
    assert exchange(1 - rank, [3, 7], [7, 3]) == [3, 7]  # By their order, as on the card.
    assert count() == 4
    assert {each.file for each in cardless.findings()} == {__file__}
    assert exchange(rank, [3, 7], [7, 3]) == [3, 7]
    assert count() == 5


def test_messages_go_by_order_and_different_tags_are_a_finding():
    on_ranks(2, tagged)
