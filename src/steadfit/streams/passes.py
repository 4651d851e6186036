"""Answer a job's passes, making as few over the stream as will do."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from steadfit.data.arrays import Booleans, Floats, Rows
from steadfit.methods.drivers import merge_parts
from steadfit.methods.job import Job
from steadfit.methods.losses import SQUARES
from steadfit.methods.passes import GRAM, TRIANGLE
from steadfit.models.family import Family
from steadfit.planning import Task
from steadfit.recipe import Arrays, Recipe
from steadfit.selection import PER_ROW
from steadfit.streams.pieces import Apart
from steadfit.streams.questions import Question


def _without_normals(arrays: Arrays) -> Arrays:
    """Only a search reads the normals."""
    return {name: array for name, array in arrays.items() if name != "normals"}


class Respondent(NamedTuple):
    """Answers for a piece, wherever it is."""

    recipe: Recipe
    family: Family

    def bind(self, arrays: Arrays) -> tuple[Task, Rows]:
        """A piece's rows, and a task that has the model's kernels for them."""
        family, options = self.family, self.recipe.options
        options = {name: value for name, value in options.items() if name in PER_ROW}
        if not family.is_compiled:
            family = copy.deepcopy(family)  # its kernels reach Python through one mailbox
            if family.kernels.is_curve:  # a start spares it the preparing of a search
                options["start"] = dict.fromkeys(family.places, 1.0)
        return self.recipe._replace(options=options).bind(arrays, family)

    def answers(
        self, questions: list[Question], arrays: Arrays
    ) -> tuple[list[Floats], Booleans | None]:
        """These rows' tally for each question and, if the last asks for them, their labels.

        A second question is the first `as_final`.
        """
        x = arrays["x"]
        if isinstance(x, Apart) and len(x.columns) <= 3:  # a pass reads x, y and extra side by side
            task, rows = self.bind(_without_normals(arrays) | {"x": x.columns[0]})
            rows = rows._replace(**dict(zip(("x", "y", "extra"), x.columns, strict=False)))
        else:
            task, rows = self.bind(_without_normals(arrays) | {"x": x[:]})
        model = task.plan.model
        if len(questions) == 2 and not model.sideways:  # its final pass would lose the signs
            tally, inliers = questions[0].summing_up().answer(model, rows)
            return [tally, tally], inliers
        tallies, labels = zip(*(one.answer(model, rows) for one in questions), strict=True)
        return list(tallies), labels[-1]


class Interview:
    """One job's questions, and the tallies that the pieces gave for each.

    A robust fit's second pass as a rule finds no step worth taking, so from then on each also
    answers the final question, which would otherwise need a pass of its own.

    Attributes
    ----------
    final : Question or None
        The last one that the job put to sum up its fit.
    """

    def __init__(self, ask: Callable[[list[Question]], None]) -> None:
        self.final: Question | None = None
        self._tallies: dict[Question, Floats] = {}
        self._ask, self._steps = ask, 0

    def learn(self, questions: list[Question], tallies: Sequence[Sequence[Floats]]) -> None:
        """Take each piece's tally for each of these questions. `ask` must lead to this."""
        if questions[-1].is_final:  # the labels that went with an earlier one are gone
            self._tallies = {q: known for q, known in self._tallies.items() if not q.is_final}
        for k, question in enumerate(questions):
            self._tallies[question] = np.array([own[k] for own in tallies])

    def __call__(self, job: Job) -> None:
        question, request = Question.of(job), job.request
        if question not in self._tallies:
            is_step = request.form in (GRAM, TRIANGLE) and request.loss.kind != SQUARES
            self._steps += is_step
            self._ask(
                [question, question.as_final()] if is_step and self._steps > 1 else [question]
            )
        if request.is_final:
            self.final = question
        merge_parts(job, self._tallies[question])
