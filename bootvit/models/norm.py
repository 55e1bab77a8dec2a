"""BatchNorm whose statistics can span workers. PyTorch's SyncBatchNorm refuses CPUs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class BatchNorm(nn.BatchNorm2d):
    # Set by the trainer: a differentiable sum over workers.
    across_workers: Callable[[Tensor], Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.across_workers is None:
            return super().forward(x)
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        wide = x.float()
        variance, mean = (moment.double() for moment in torch.var_mean(wide, (0, 2, 3), correction=0))
        # Summed in float64, where E[x²] − E[x]² loses nothing that float32 would keep.
        own = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (x.numel() // x.shape[1])
        count, total, squares = self.across_workers(own)
        mean = total / count
        variance = squares / count - mean**2
        with torch.no_grad():
            self.running_mean.lerp_(mean.float(), self.momentum)
            self.running_var.lerp_((variance * count / (count - 1)).float(), self.momentum)
        scale = self.weight * torch.rsqrt(variance + self.eps).float()
        shift = self.bias - mean.float() * scale
        return torch.addcmul(shift[:, None, None], wide, scale[:, None, None]).to(x.dtype)
