"""Eight steps of a 19M-parameter transformer, as an ordinary script."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
torch.manual_seed(0)
text = torch.randint(256, (128, 65))
data = TensorDataset(text[:, :-1], text[:, 1:])
sampler = DistributedSampler(data)
blocks = [nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(6)]
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Embedding(256, 512), *blocks, nn.Linear(512, 256)))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
sampler.set_epoch(0)
for tokens, labels in DataLoader(data, batch_size=8, sampler=sampler):
    with torch.autocast("cpu", torch.float16, enabled="--float16" in sys.argv):
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
dist.barrier()
dist.destroy_process_group()
