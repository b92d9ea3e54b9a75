"""What the two tools that work on a run have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from vizopt.errors import VizoptError
from vizopt.runs.optimizing import optimize
from vizopt.runs.options import Options
from vizopt.runs.run import Run
from vizopt.view.options import Style
from vizopt.view.pages.slides import Json
from vizopt.widgets.teaching.board import Tool


def run_of(graph: Any, options: Options) -> Run:
    if not isinstance(graph, Run):
        return optimize(graph, **vars(options))
    if options != Options():
        raise VizoptError("A run has its options already. Pass its graph, run.before, to give others.")
    return graph


class RunTool(Tool):
    """Its pictures follow the "values" switch."""

    def __init__(self, skeleton: str, fields: Mapping[str, Any], shortcuts: Mapping[str, Json]) -> None:
        super().__init__(skeleton, {**fields, "values": False}, shortcuts)

    def _picture(self, style: Style) -> Json:
        raise NotImplementedError

    def _slide(self) -> Json:
        try:
            return self._picture(Style(values=self._fields["values"] or None))
        except VizoptError as error:
            if not self._fields["values"]:
                raise
            self._fields["values"], self._board.slide = False, self._picture(Style())
            raise VizoptError(f"This graph's values cannot be shown. {error}") from error
