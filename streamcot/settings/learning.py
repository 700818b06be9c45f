"""Settings of the learner, and of what each prediction carries."""

from typing import Literal

from pydantic import Field

from streamcot.settings.section import Section


class LearningSettings(Section):
    frozen: bool = False
    """Keep serving the model as it is. Labels still measure it, and alarms are still raised."""
    iterations: int = Field(3, ge=0, le=100)
    """K: the most co-training iterations in a round."""
    tau_pseudo: float = Field(0.6, ge=0, le=1)
    """A view's peers offer it a pseudo-label where their confidence exceeds this."""
    tau_agree: float = Field(0.8, ge=0, le=1)
    """The agreement loss applies where the peers' confidence exceeds this."""
    k_pseudo: int | None = Field(None, ge=0)
    """The most pseudo-labels that a view takes in one iteration. Unset, a quarter of the pool."""
    lambda_agree: float = Field(0.5, ge=0)
    """The weight of the agreement loss."""
    agreement_loss: Literal["cross_entropy", "squared"] = "cross_entropy"
    """How the distance between two views' probabilities is measured."""
    risk_coefficients: Literal["optimal", "equal_covariance"] = "optimal"
    """How the coefficients of the rewritten risk are refreshed."""


class OutputSettings(Section):
    explain: bool = False
    """Add each view's own label, `supervised_label` and `estimated_accuracy` to each prediction."""
    top: int = Field(0, ge=0)
    """Add this many of the likeliest classes, with their probabilities."""
    probabilities: bool = False
    """Add the probability of every class."""
