"""Reading per-token tables for many pairs at once, forwards and backwards."""

import math
import warnings
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from bnclib.networks.paper import HEADS

LOG2_E = math.log2(math.e)
warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


class Lookup:
    """For each pair, the sum of a few rows of a table.

    That is a sparse matrix, which is kept together with its transpose.
    `embedding_bag` does each product in one pass over memory. PyTorch's own backward
    pass would sort the indices on every step, and on a GPU wait for the host; here they
    are sorted once. `weights` is always B × n × terms.
    """

    def __init__(
        self, index: Tensor, table_rows: int, tokens: int | None = None
    ) -> None:
        B, self.n, terms = index.shape
        self.table_rows = table_rows
        device = index.device
        first_rows = table_rows * torch.arange(B, device=device)  # of each run's table
        self.rows = (index + first_rows[:, None, None]).flatten()
        self.starts = torch.arange(0, len(self.rows), terms, device=device)
        self.owners = torch.arange(B * self.n, device=device).repeat_interleave(terms)
        # Rows of one token, a multiple of `tokens` apart, are filled in turn, while
        # their readers are in the cache.
        token = index.flatten() % (tokens or table_rows)
        keys, self.order = (token * B * table_rows + self.rows).sort(stable=True)
        distinct = keys.unique_consecutive()
        self.readers = self.owners[self.order]
        self.reader_starts = torch.searchsorted(keys, distinct)
        self.used = distinct % (B * table_rows)

    def gather(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """B × table_rows × width to B × n × width."""
        scales = None if weights is None else weights.flatten()
        return _sums(table, self.rows, self.starts, scales).view(len(table), self.n, -1)

    def add_to(
        self, table: Tensor, values: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        """The transpose: each row gets the values of the pairs that read it."""
        scales = None
        if weights is not None:
            scales = weights.flatten().index_select(0, self.order)
        sums = _sums(values, self.readers, self.reader_starts, scales)
        table.view(-1, table.shape[-1]).index_add_(0, self.used, sums)
        return table

    def pool(self, values: Tensor) -> Tensor:
        zeros = values.new_zeros(len(values), self.table_rows, values.shape[-1])
        return self.add_to(zeros, values)

    def dots(self, grad: Tensor, table: Tensor) -> Tensor:
        """Each weight's gradient: its pair's, dotted with the row that it scaled."""
        rows, pairs = table.flatten(0, 1), grad.flatten(0, 1)
        if grad.is_cuda:
            backward = torch.ops.aten._embedding_bag_per_sample_weights_backward
            dots = backward(pairs, rows, self.rows, self.starts, self.owners, 0)
        else:  # on some CPUs that kernel is six times as slow, for rows of an odd width
            ends = pad(self.starts, (0, 1), value=len(self.rows))
            size = len(pairs), len(rows)
            zeros = grad.new_zeros(len(self.rows))
            pattern = torch.sparse_csr_tensor(
                ends, self.rows, zeros, size, check_invariants=False
            )
            torch.sparse.sampled_addmm(pattern, pairs, rows.T, out=pattern)
            dots = pattern.values()
        return dots.view(len(grad), self.n, -1)


def _sums(
    values: Tensor, index: Tensor, starts: Tensor, scales: Tensor | None
) -> Tensor:
    rows = values.flatten(0, 1).contiguous()
    return torch.embedding_bag(rows, index, starts, per_sample_weights=scales)[0]


class Tile:
    """Some of each run's pairs, B × n × 2, and their labels."""

    def __init__(self, pairs: Tensor, labels: Tensor, K: int) -> None:
        self.K, self.labels = K, labels.contiguous()
        self.x, self.y = pairs.split(1, dim=-1)

    @cached_property
    def first(self) -> Lookup:
        """Row x of a table with K rows."""
        return Lookup(self.x, self.K)

    @cached_property
    def both(self) -> Lookup:
        """Row x plus row K + y of a table with 2K rows."""
        return Lookup(torch.cat([self.x, self.K + self.y], dim=-1), 2 * self.K)

    @cached_property
    def classes(self) -> Lookup:
        """The label's row of a table with K rows."""
        return Lookup(self.labels[..., None], self.K)

    @cached_property
    def heads(self) -> Lookup:
        """Nine rows: x and y in each head's block of 2K rows, and x in a last block."""
        blocks = 2 * self.K * torch.arange(HEADS, device=self.x.device)
        rows = [blocks + self.x, blocks + self.K + self.y, 2 * self.K * HEADS + self.x]
        index = torch.cat(rows, dim=-1)
        return Lookup(index, (2 * HEADS + 1) * self.K, 2 * self.K)

    def scaled_error(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of the summed cross-entropy times a factor, and that factor.

        The gradient is softmax minus one-hot, and overwrites the B × K × n logits. The
        factor is softmax's denominator, which costs less to take out later.
        """
        # It uses powers of two, since exp is slow where it underflows.
        shift = logits.amax(dim=1, keepdim=True).mul_(-LOG2_E)
        powers = torch.add(shift, logits, alpha=LOG2_E, out=logits).exp2_()
        sums = powers.sum(dim=1, keepdim=True)
        return powers.scatter_add_(1, self.labels[:, None], -sums), sums

    def error(self, logits: Tensor) -> Tensor:
        error, sums = self.scaled_error(logits)
        return error.mul_(sums.reciprocal_())


def tiles(
    parts: list[tuple[Tensor, Tensor]], K: int, size: int, device: torch.device
) -> list[Tile]:
    """Each run's pairs and labels, in tiles of up to `size` pairs.

    A tile covers a roughly square part of the grid, so that it reads few rows of each
    table.
    """
    pairs, labels = (torch.stack(each) for each in zip(*parts, strict=True))
    x, y = pairs.unbind(dim=-1)
    strips = round(math.ceil(x.shape[1] / size) ** 0.5)
    order = (x * strips // K * K + y).argsort(dim=1, stable=True)
    pairs = pairs.take_along_dim(order[..., None], dim=1).to(device)
    labels = labels.gather(1, order).to(device)
    pieces = zip(pairs.split(size, 1), labels.split(size, 1), strict=True)
    return [Tile(*piece, K) for piece in pieces]
