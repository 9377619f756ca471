"""Trains with each stage of ZeRO on every rank, and compares the weights with one CPU's."""

import copy

import deepspeed
import torch
import torch.distributed as dist
from torch import nn

OPTIMIZER = {"lr": 0.01, "weight_decay": 0.1}
ON_CPU = {"device": "cpu", "pin_memory": True}
ZERO = [
    {"stage": 1},
    {"stage": 2},
    {"stage": 3},
    {"stage": 2, "offload_optimizer": ON_CPU},
    {"stage": 3, "offload_optimizer": ON_CPU, "offload_param": ON_CPU},
]


def main():
    deepspeed.init_distributed()
    assert dist.get_backend() == "hccl"
    torch.manual_seed(0)
    initial = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.LayerNorm(32), nn.Linear(32, 4))
    batches, reference = torch.randn(4, 8, 16), copy.deepcopy(initial)
    optimizer = torch.optim.AdamW(reference.parameters(), **OPTIMIZER)
    for batch in batches:
        optimizer.zero_grad()
        reference(batch).square().mean().backward()
        nn.utils.clip_grad_norm_(reference.parameters(), 0.5)
        optimizer.step()

    for zero in ZERO:
        config = {
            "train_batch_size": 8,
            "gradient_clipping": 0.5,
            "optimizer": {"type": "AdamW", "params": OPTIMIZER},
            "zero_optimization": zero,
        }
        model = copy.deepcopy(initial)
        engine, *_ = deepspeed.initialize(model=model, config=config)
        for batch in batches:
            part = batch.chunk(dist.get_world_size())[dist.get_rank()]
            engine.backward(engine(part.to(engine.device)).square().mean())
            engine.step()
        with deepspeed.zero.GatheredParameters(list(model.parameters())):
            weights = {name: weight.cpu() for name, weight in model.state_dict().items()}
        torch.testing.assert_close(weights, dict(reference.state_dict()), rtol=1e-4, atol=1e-4)
        print("matches the CPU:", zero)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
