// A small, correct training script, and edits of it.
const SCRIPT = `import os, subprocess, sys, time
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

rank, local_rank = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
{setup}
torch.manual_seed(0)
inputs = torch.randn({size}, 4)
data = TensorDataset(inputs, inputs.sum(1, keepdim=True).sin())
sampler = {sampler}
loader = {loader}
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
{model}
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for epoch in range(2):
    {epochStart}
    for step, (x, y) in enumerate(loader):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x.to(device)), y.to(device))
        loss.backward()
        {beforeStep}
        optimizer.step()
    {epochEnd}
`;

const DEFAULT_PARTS = {
  setup: 'device = "cpu"\ndist.init_process_group("gloo")',
  size: "256",
  sampler: "DistributedSampler(data)",
  loader: "DataLoader(data, batch_size=4, sampler=sampler)",
  model: "model = nn.parallel.DistributedDataParallel(net)",
  epochStart: "sampler.set_epoch(epoch)",
  beforeStep: "pass",
  epochEnd: "pass",
};

export type ScriptParts = Partial<typeof DEFAULT_PARTS> & { prologue?: string };

/** `prologue` runs once the process group exists. Every other part replaces the default of its name. */
export function createScript({ prologue = "", ...changes }: ScriptParts = {}): string {
  const parts = { ...DEFAULT_PARTS, ...changes };
  parts.setup += `\n${prologue}`;
  return SCRIPT.replace(/( *)\{(\w+)\}/g, (_, indent, name) => parts[name].replace(/^/gm, indent));
}
