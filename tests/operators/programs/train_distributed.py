"""Data-parallel training on two nodes. Each reads its own shard, and rank 0 saves the model."""

from pathlib import Path

import torch
import torch.distributed as distributed
from safetensors.torch import save_file

distributed.init_process_group("gloo")
rank = distributed.get_rank()
lines = Path(f"shard-{rank}.csv").read_text().splitlines()
rows = torch.tensor([[float(cell) for cell in line.split(",")] for line in lines])
model = torch.nn.Linear(1, 1, bias=False)
distributed.broadcast(model.weight.data, 0)
for _ in range(30):
    model.zero_grad()
    torch.nn.functional.mse_loss(model(rows[:, :1]), rows[:, 1:]).backward()
    distributed.all_reduce(model.weight.grad)
    model.weight.data -= 0.02 * model.weight.grad
assert abs(model.weight.item() - 2) < 0.01
if rank == 0:
    save_file(model.state_dict(), "model.safetensors")
distributed.destroy_process_group()
