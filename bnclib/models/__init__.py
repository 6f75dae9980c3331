"""The paper's four models."""

from bnclib.models.base import Model
from bnclib.models.mlp import MLP
from bnclib.models.recurrent import LSTM, RNN
from bnclib.models.transformer import Transformer
from bnclib.protocols import Settings

MODELS: dict[str, type[Model]] = {"mlp": MLP, "transformer": Transformer, "lstm": LSTM, "rnn": RNN}


def build(run: Settings) -> Model:
    if run.architecture in MODELS and run.learning_rule == "bp":
        return MODELS[run.architecture](run)
    from bnclib.variations.rules import FeedbackNetwork

    return FeedbackNetwork(run)
