"""The paper's four models: K classes, embeddings of width d, and H hidden units."""

import math

import torch
from torch import Tensor, einsum, nn

from bnclib.networks.layers import Network, embedding, linear, normal, with_equals

HEADS = 4


class MLP(Network):
    """One hidden layer on the embeddings of x and y, side by side."""

    def __init__(self, K: int, d: int = 256, H: int = 128) -> None:
        super().__init__()
        self.W_x = embedding(K, d)
        self.W_y = embedding(K, d)
        self.W = linear(2 * d, H)
        self.relu = nn.ReLU()
        self.W_U = linear(H, K)

    def features(self, pairs: Tensor) -> Tensor:
        x, y = pairs.T
        return self.relu(self.W(torch.cat([self.W_x(x), self.W_y(y)], dim=1)))

    @property
    def embedding(self) -> Tensor:
        return self.W_x.weight


class Transformer(Network):
    """One causal block without LayerNorm on the tokens x, y and "=", read at "="."""

    def __init__(self, K: int, d: int = 128, H: int = 512) -> None:
        super().__init__()
        self.K = K
        self.W_E = embedding(K + 1, d)
        self.W_pos = normal(3, d, fan=d)
        self.W_Q = normal(HEADS, d, d // HEADS, fan=d)
        self.W_K = normal(HEADS, d, d // HEADS, fan=d)
        self.W_V = normal(HEADS, d, d // HEADS, fan=d)
        self.pattern = nn.Softmax(dim=-1)
        self.W_O = normal(HEADS, d // HEADS, d, fan=d)
        self.W_in = linear(d, H)
        self.relu = nn.ReLU()
        self.W_out = linear(H, d)
        self.W_U = linear(d, K)

    def attention(self, r: Tensor) -> Tensor:
        q = einsum("npd,hde->nhpe", r, self.W_Q)
        k = einsum("npd,hde->nhpe", r, self.W_K)
        v = einsum("npd,hde->nhpe", r, self.W_V)
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        future = torch.full_like(scores[0, 0], -math.inf).triu(1)
        pattern = self.pattern(scores + future)  # n × heads × query × key
        return einsum("nhpe,hed->npd", pattern @ v, self.W_O)

    def features(self, pairs: Tensor) -> Tensor:
        tokens = with_equals(pairs, self.K)
        r = self.W_E(tokens) + self.W_pos  # the residual stream, n × 3 × d
        r = r + self.attention(r)
        r = r + self.W_out(self.relu(self.W_in(r)))
        return r[:, -1]


class LSTM(Network):
    """One LSTM layer on the tokens x, y and "=", read at "="."""

    def __init__(self, K: int, d: int = 128, H: int = 128) -> None:
        super().__init__()
        self.K = K
        self.W_E = nn.Embedding(K + 1, d)
        nn.init.normal_(self.W_E.weight, std=1 / math.sqrt(d))
        self.cell = nn.LSTM(d, H, bias=False, batch_first=True)
        self.W_U = nn.Linear(H, K, bias=False)

    def features(self, pairs: Tensor) -> Tensor:
        states, _ = self.cell(self.W_E(with_equals(pairs, self.K)))  # n × 3 × H
        return states[:, -1]


class RNN(Network):
    """One recurrent layer of ReLUs on the tokens x, y and "=", read at "="."""

    def __init__(self, K: int, d: int = 128, H: int = 128) -> None:
        super().__init__()
        self.K = K
        self.W_E = nn.Embedding(K + 1, d)
        nn.init.normal_(self.W_E.weight, std=1 / math.sqrt(d))
        self.cell = nn.RNN(d, H, nonlinearity="relu", bias=False, batch_first=True)
        self.W_U = nn.Linear(H, K, bias=False)

    def features(self, pairs: Tensor) -> Tensor:
        states, _ = self.cell(self.W_E(with_equals(pairs, self.K)))  # n × 3 × H
        return states[:, -1]
