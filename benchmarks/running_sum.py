"""Attention that rounds as it did on the CPU that made the conformance vectors.

That CPU's matrix product adds each of the VAE's thousands of terms to one float32 total, which ends about
1e-4 from the exact sum. Others add partial sums, and so miss the vectors by being more exact.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numba
import torch
from torch import Tensor
from torch.nn import functional

from kinema4d_ros.geometry.transforms import Array

_BLOCK = 512  # keys, as in PyTorch's CPU kernel


@contextmanager
def running_sum_attention() -> Iterator[None]:
    """For unmasked attention with one head and one item, as the VAE's is. Any other stays PyTorch's."""
    stock = functional.scaled_dot_product_attention

    def attend(query: Tensor, key: Tensor, value: Tensor, *rest: Any, **options: Any) -> Tensor:
        if rest or options or query.shape[:2] != (1, 1):
            return stock(query, key, value, *rest, **options)
        return _attend(query[0, 0], key[0, 0], value[0, 0])[None, None].contiguous()

    with patch.object(functional, "scaled_dot_product_attention", attend):
        yield


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    total, weight = torch.zeros(value.shape[1], len(query)), torch.zeros(len(query))
    peak = torch.full_like(weight, -torch.inf)
    for keys, values in zip(key.split(_BLOCK), value.split(_BLOCK), strict=True):
        scores = (keys @ query.T).div_(query.shape[1] ** 0.5)
        before, peak = peak, torch.maximum(peak, scores.amax(dim=0))
        shares, fading = scores.sub_(peak).exp_(), (before - peak).exp()
        weight = weight * fading + shares.sum(dim=0)
        _add_in_order(total.mul_(fading).numpy(), values.contiguous().numpy(), shares.numpy())
    return (total / weight).T


# Not `compiled.kernel`, which would round each product: a matrix product fuses it with the addition.
@numba.njit(fastmath={"contract"})
def _add_in_order(total: Array, values: Array, shares: Array) -> None:
    for key in range(len(values)):
        for channel in range(len(total)):
            value = values[key, channel]
            for query in range(total.shape[1]):
                total[channel, query] += value * shares[key, query]
