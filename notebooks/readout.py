"""How much of the answer do the features hold within one plane? Each readout gives its accuracy on the test pairs."""

from typing import Any

import torch


class Plane:
    """A network's features in its classifier's top two principal components, or else in a random plane."""

    @torch.no_grad()
    def __init__(self, run: Any, network: Any, leading: bool = True) -> None:
        (pairs, self.labels), (test_pairs, self.test_labels) = run.split()
        rows = getattr(network.classifier, "weight", network.classifier)
        rows = rows - rows.mean(dim=0)
        random = torch.randn(2, rows.shape[1], generator=torch.Generator().manual_seed(run.settings.seed))
        plane = torch.linalg.svd(rows if leading else random, full_matrices=False).Vh[:2].T
        self.rows = rows @ plane
        self.seen, self.unseen = (
            torch.cat([network.features(batch) @ plane for batch in each.split(256)]) for each in (pairs, test_pairs)
        )

    def accuracy(self, answers: torch.Tensor) -> float:
        return (answers == self.test_labels).float().mean().item()

    def by_its_rows(self) -> float:
        return self.accuracy((self.unseen @ self.rows.T).argmax(dim=1))

    def by_nearest_mean(self) -> float:
        classes = self.labels.unique()
        means = torch.stack([self.seen[self.labels == k].mean(dim=0) for k in classes])
        return self.accuracy(classes[torch.cdist(self.unseen, means).argmin(dim=1)])

    def by_nearest_pair(self) -> float:
        return self.accuracy(self.labels[torch.cdist(self.unseen, self.seen).argmin(dim=1)])
