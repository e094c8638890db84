"""The result of one check."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["pass", "note", "warn", "fail", "not_checked"]


@dataclass
class Check:
    """As in the doctor's JSON."""

    name: str
    status: Status
    detail: str
    figures: dict[str, float] = field(default_factory=dict)
