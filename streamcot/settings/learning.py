"""Settings of the learner."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from streamcot.settings.section import Section


class RiverSettings(Section):
    classifier: str
    """Its name in River, such as `tree.HoeffdingTreeClassifier`."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """What it is made with."""


class LearningSettings(Section):
    frozen: bool = False
    """Keep serving the model as it is. Labels still measure it, and alarms are still raised."""
    iterations: int = Field(3, ge=0, le=100)
    """The most co-training iterations in a refit. 0 turns co-training off, between refits too."""
    tau_pseudo: float = Field(0.6, ge=0, le=1)
    """A view's peers offer it a pseudo-label where their confidence exceeds this."""
    tau_agree: float = Field(0.8, ge=0, le=1)
    """The agreement loss applies where the peers' confidence exceeds this."""
    k_pseudo: int | None = Field(None, ge=0)
    """The most pseudo-labels that a view takes in one iteration, or from one batch. Unset, a quarter of the pool."""
    lambda_agree: float = Field(0.5, ge=0)
    """The weight of the agreement loss."""
    agreement_loss: Literal["cross_entropy", "squared"] = "cross_entropy"
    """How the distance between two views' probabilities is measured."""
    risk_coefficients: Literal["optimal", "equal_covariance"] = "optimal"
    """How the coefficients of the rewritten risk are refreshed."""
    rename: dict[str, str | int | bool] = Field(default_factory=dict)
    """New names for classes, by their old ones. Classes with the same new name are merged for good."""
    river: dict[str, RiverSettings] = Field(default_factory=dict)
    """By view: a River classifier that joins the ensemble as one more member."""

    @model_validator(mode="after")
    def _renames_are_final(self) -> Self:
        for old, new in self.rename.items():
            if str(self.rename.get(str(new), new)) != str(new):
                raise ValueError(f'"{old}" is renamed to "{new}", which is renamed too; give each class its final name')
        return self
