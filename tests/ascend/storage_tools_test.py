"""Moving a tensor into another buffer, swapped memory and weak aliases."""

import pytest
import torch

import torch_npu


def test_a_tensor_moves_into_a_buffer():
    buffer, x = torch.arange(8.0, device="npu"), torch.zeros(2, 2, device="npu")
    column = x[:, 1]
    torch_npu.npu_change_data_ptr(x, buffer, 3)
    assert x.tolist() == [[3, 4], [5, 6]]
    column.neg_()
    assert (column.tolist(), buffer[4:7].tolist()) == ([-4, -6], [-4, 5, -6])
    assert [torch_npu.get_storage_size(t) for t in (x, buffer[:2])] == [4, 8]
    with pytest.raises(RuntimeError, match="do not fit"):
        torch_npu.npu_change_data_ptr(x, buffer, 5)


def test_swapped_tensors_and_weak_aliases_hold_none_of_the_card():
    before = torch.npu.memory_allocated()
    swapped = torch_npu.empty_with_swapped_memory([3, 4], dtype=torch.half, device="npu")
    x = swapped.fill_(2) + 1
    alias = torch_npu._C._weak_ref_tensor(x[1])
    assert alias.tolist() == [3] * 4
    del x
    assert torch.npu.memory_allocated() == before
