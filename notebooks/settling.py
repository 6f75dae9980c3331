"""How many rings does the paper's MLP keep? The predictions, each as a rule.

A prediction holds if at least 80% of the seeds meet its rule, at each modulus, and is
refuted if at most 20% do. The count is `classifier_frequency_count`. Its second measure
is half the participation rank, since each of several equal rings adds two to that.

1. The resting point (study `rest`: K = 31, both widths 48, seeds 301 to 306, Figure 1's
   rates, ε of 1e-8 and 1e-6). `rests_as_l2` and `slope_follows_eps` hold for the MLP
   and the LSTM, and fail for the RNN. For the Transformer we predict only the second.
   Pilots had read the stored weights of Figure 1 and of the dense runs, so on those
   `rests_as_l2` is no prediction.
2. The settled count (`settle`). `falls_further`, `stands_still` and `near_the_margin`
   all hold.
3. Width (`settle_width`). Wide networks are only slower: `near_the_margin` holds at
   every width, and so does `width_is_forgotten`. They stay wide if that is refuted
   while `stands_still` holds at the largest width.
4. Held-out moduli (29 and 59). The margin predicts 4 and 6 rings. A constant and
   c · log K / depth are fitted by least squares to the runs of `settle`, and so is
   the margin plus a constant. Their numbers are committed before the held-out runs.
   The margin does better only if its mean absolute error is below both dull rules'.
5. Which rings (`settle_early`). `foretells` holds at epoch 100, and is refuted at
   epoch 0. Its second null is the final set of another seed.
"""

import numpy as np
from numpy.typing import ArrayLike

from bnclib import theory
from bnclib.evidence import Claim

COUNT = "classifier_frequency_count"
DEPTH = 3  # the MLP's matrices between a token and a logit
FIGURE_1_ENDS = 10_000
RING = 0.1  # a final ring has at least this share of the strongest frequency's power
HELD_OUT = {  # the predicted counts by modulus, as fitted to the runs of `settle`
    "the margin": {29: 4, 59: 6},
    "a constant": {29: 7.17, 59: 7.17},
    "log K over the depth": {29: 6.02, 59: 7.29},
    "the margin plus a constant": {29: 6.17, 59: 8.17},
}


def rests_as_l2(cosine: float, slope: float) -> bool:
    """−g is ελw / (1 − λ|w|): at a cosine of 0.9 or more, and within a factor of 2."""
    return cosine >= 0.9 and 0.5 <= slope <= 2


def slope_follows_eps(slope: float, slope_at_100_eps: float) -> bool:
    """With ε 100 times as large, the slope of −g on w is 50 to 200 times as large."""
    return slope > 0 and 50 <= slope_at_100_eps / slope <= 200


def falls_further(run) -> bool:
    """The count ends lower than it is at epoch 10,000, where Figure 1 stops."""
    counts = dict(zip(run.curves["epoch"], run.curves[COUNT], strict=True))
    return run.last[COUNT] < counts[FIGURE_1_ENDS]


def stands_still(run) -> bool | None:
    """The count is the same at every record in the last third of the run."""
    late = np.asarray(run.curves["epoch"]) >= 2 / 3 * run.settings.epochs
    if late.sum() < 2:
        return None
    return np.ptp(np.asarray(run.curves[COUNT])[late]) == 0


def near_the_margin(run) -> bool:
    """The count ends within 2 of the number of rings with the best margin."""
    return abs(run.last[COUNT] - theory.predicted_rings(run.settings.K, DEPTH)) <= 2


def width_is_forgotten(narrowest, widest) -> bool:
    """The widest network ends with at most one ring more than the narrowest."""
    return widest.last[COUNT] <= narrowest.last[COUNT] + 1


def auc(early_power: ArrayLike, final_power: ArrayLike) -> float:
    """The chance that a final ring had more early power than another frequency."""
    early, final = np.asarray(early_power), np.asarray(final_power)
    is_ring = final >= RING * final.max()
    lead = early[is_ring][:, None] - early[~is_ring]
    return float((lead > 0).mean() + (lead == 0).mean() / 2)


def foretells(early_power: ArrayLike, final_power: ArrayLike) -> bool:
    """The early spectrum ranks the final rings better than 95% of 999 shuffles."""
    generator = np.random.default_rng(0)
    null = [auc(generator.permutation(early_power), final_power) for _ in range(999)]
    return auc(early_power, final_power) > np.quantile(null, 0.95)


def near_by_rank(run) -> bool:
    """Half the participation rank ends within 2 of the margin's number."""
    predicted = theory.predicted_rings(run.settings.K, DEPTH)
    return abs(run.last["classifier_participation_rank"] / 2 - predicted) <= 2


_resting_points: dict = {}


def resting_point(run) -> dict[str, float]:
    """How −g lies along the weights that decay, in double precision, at a run's end."""
    if run.folder in _resting_points:
        return _resting_points[run.folder]
    import torch

    s, network = run.settings, run.network().double().train()
    (pairs, labels), _ = run.split()
    torch.nn.functional.cross_entropy(network(pairs), labels).backward()
    parts = []
    for layer in network.modules():
        is_embedding = isinstance(layer, torch.nn.Embedding)
        decay = s.embedding_weight_decay if is_embedding else s.weight_decay
        for W in layer.parameters(recurse=False) if decay else ():
            w = W.detach().flatten()
            at_rest = s.eps * decay * w / (1 - decay * w.abs())
            parts.append(torch.stack([-W.grad.flatten(), w, at_rest]))
    pull, w, at_rest = torch.cat(parts, dim=1)
    found = _resting_points[run.folder] = {
        "cosine": float(pull @ at_rest / pull.norm() / at_rest.norm()),
        "slope": float(pull @ at_rest / at_rest.square().sum()),
        "slope_on_w": float(pull @ w / w.square().sum()),
        "largest": float(w.abs().max()),
    }
    return found


def _rests(run) -> bool:
    point = resting_point(run)
    return rests_as_l2(point["cosine"], point["slope"])


def _follows(usual, larger) -> bool:
    slopes = (resting_point(run)["slope_on_w"] for run in (usual, larger))
    return slope_follows_eps(*slopes)


def _forgotten(*widths) -> bool:
    return width_is_forgotten(widths[0], widths[-1])


def _falls(run) -> bool | None:
    has_passed = FIGURE_1_ENDS in run.curves["epoch"][:-1]
    return falls_further(run) if has_passed else None


_rests.__doc__, _follows.__doc__ = rests_as_l2.__doc__, slope_follows_eps.__doc__
_forgotten.__doc__, _falls.__doc__ = width_is_forgotten.__doc__, falls_further.__doc__
CLAIMS = {
    "rest": {
        "rest_l2": Claim("AdamW rests where an L2 penalty would", _rests, planned=True),
        "rest_eps": Claim(
            "The penalty follows ε",
            _follows,
            planned=True,
            arms=[{"eps": 1e-8}, {"eps": 1e-6}],
        ),
    },
    "settle": {
        "settle_falls": Claim("The count falls after Figure 1", _falls, planned=True),
        "settle_still": Claim("It comes to rest", stands_still, planned=True),
        "settle_near": Claim("It ends near the theory", near_the_margin, planned=True),
        "settle_rank": Claim("So does the rank", near_by_rank),
    },
    "settle_held_out": {
        "held_out_still": Claim("It comes to rest", stands_still),
        "held_out_near": Claim("It ends near the theory", near_the_margin),
    },
    "settle_width": {
        "width_still": Claim("It comes to rest", stands_still, planned=True),
        "width_near": Claim("It ends near the theory", near_the_margin, planned=True),
        "width_forgotten": Claim(
            "The width is forgotten", _forgotten, planned=True, arms="hidden_dim"
        ),
    },
}
