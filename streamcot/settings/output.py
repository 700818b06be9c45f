"""What each prediction carries."""

from typing import Self

from pydantic import Field, model_validator

from streamcot.settings.section import Section


class OutputSettings(Section):
    explain: bool = False
    """Add each view's own label, `supervised_label` and `estimated_accuracy` to each prediction."""
    top: int = Field(0, ge=0)
    """Add this many of the likeliest classes, with their probabilities."""
    probabilities: bool = False
    """Add the probability of every class."""
    positive: str | int | bool | None = None
    """The class that is served wherever its probability reaches `threshold`, and nowhere else."""
    threshold: float = Field(0.5, gt=0, le=1)
    """The probability from which the positive class is served."""
    max_positive_share: float | None = Field(None, gt=0, le=1)
    """Serve the positive class for at most this share of the records: the likeliest of those over `threshold`."""

    @model_validator(mode="after")
    def _threshold_has_a_class(self) -> Self:
        if self.positive is None and self.threshold != 0.5:
            raise ValueError("a threshold needs `positive`, the class that it applies to")
        if self.positive is None and self.max_positive_share is not None:
            raise ValueError("max_positive_share needs `positive`, the class that it applies to")
        return self
