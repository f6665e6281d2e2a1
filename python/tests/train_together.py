"""Run by torchrun. Two steps on each process's share of a batch must equal PyTorch's two on all of it."""

import copy

import torch
from support import assert_close
from torch import distributed, nn

import oxgemm

distributed.init_process_group("gloo")
torch.manual_seed(0)
alone = nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.Linear(16, 4))
ours, x, y = copy.deepcopy(alone), torch.randn(2, 5, 8), torch.randn(2, 5, 4)
assert len(oxgemm.torch.accelerate(ours).changed) == 3
for model, share in (nn.parallel.DistributedDataParallel(ours), distributed.get_rank()), (alone, ...):
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    for _ in range(2):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x[share]), y[share]).backward()
        optimizer.step()
for mine, wanted in zip(ours.parameters(), alone.parameters(), strict=True):
    assert_close(mine, wanted)
print("agrees")
distributed.destroy_process_group()
