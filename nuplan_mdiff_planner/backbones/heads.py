"""One output head for each driving strategy."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..strategy import Style

BASE = Style()


class Heads(nn.Module):
    def __init__(self, head: nn.Module, strategies: Sequence[str]) -> None:
        super().__init__()
        self.strategies = list(strategies)
        self.heads = nn.ModuleList(copy.deepcopy(head) for _ in strategies)

    def __getitem__(self, strategy: str) -> nn.Module:
        if strategy not in self.strategies:
            raise ValueError(f"unknown strategy {strategy!r}: the checkpoint has {', '.join(self.strategies)}")
        return self.heads[self.strategies.index(strategy)]

    @property
    def styles(self) -> list[str]:
        """Base, and the strategies whose heads have been tuned since they were last tied to it."""
        return [name for name in self.strategies if name == BASE.strategy or not self._is_tied(name)]

    def check(self, strategy: str) -> None:
        """Raises ValueError for a head that is missing, or that would only pose as a style."""
        if strategy != BASE.strategy and self._is_tied(strategy):
            raise ValueError(
                f"the checkpoint's {strategy} head is a copy of base, because imitation, PlannerRFT or an import "
                "came after any tuning of it; tune it with `mdiff-train grpo`"
            )

    def _is_tied(self, strategy: str) -> bool:
        return all(map(torch.equal, self[strategy].parameters(), self[BASE.strategy].parameters()))

    def forward(self, hidden: Tensor, style: Style = BASE) -> Tensor:
        if style.intensity == 1 or style.strategy == BASE.strategy:
            return self[style.strategy](hidden)
        return self[BASE.strategy](hidden).lerp(self[style.strategy](hidden), style.intensity)

    def copy_base(self, strategy: str) -> None:
        """Makes a strategy, old or new, drive as base does."""
        if strategy not in self.strategies:
            self.strategies.append(strategy)
            self.heads.append(copy.deepcopy(self[BASE.strategy]))
        self[strategy].load_state_dict(self[BASE.strategy].state_dict())

    def tie(self) -> None:
        """Imitation and PlannerRFT train the base head, which stands for all of them."""
        for strategy in self.strategies:
            self.copy_base(strategy)
