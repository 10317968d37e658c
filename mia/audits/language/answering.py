"""A user's language model and its retrained copies, as attacks query them."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mia.adapters.hugging_face import Companions
from mia.arrays import Floats, Ints
from mia.audits.answering import RefitError
from mia.audits.language.subject import LanguageSubject
from mia.data.batches import in_batches
from mia.data.records import Records
from mia.errors import InputError, first_line
from mia.runtime import progress
from mia.tasks.tokens import Tokens
from mia.training.weights import Traceable

if TYPE_CHECKING:
    from mia.training.language.model import LanguageModel


@dataclass(frozen=True, eq=False)
class Spoken:
    """It has answered on every record, and is asked again only about texts that were altered."""

    records: Records  # numbered by their rows
    answers: Tokens
    model: "LanguageModel | None" = None

    @classmethod
    def of(cls, model: "LanguageModel", records: Records, beside_base: bool) -> "Spoken":
        with progress.task("Asking the model"):
            values = in_batches(lambda batch: model.tokens(batch, beside_base).values, records)
        return cls(records, Tokens(values), model)

    def outputs(self, records: Records) -> Floats:
        tokens = self.tokens(records, False)
        return tokens.mean(tokens["log_p"])[:, None]

    def tokens(self, records: Records, beside_base: bool) -> Tokens:
        if records.modality.are_equal(records.features, self.records.take(records.ids).features):
            return self.answers.take(records.ids)
        if self.model is None:
            raise InputError(
                "The attack asked about altered texts. Saved answers, and an audit's shadows, hold "
                "only those for the records as they are."
            )
        return self.model.tokens(records, beside_base)

    def opened(self) -> AbstractContextManager[Traceable]:
        assert self.model
        return self.model.opened()


@dataclass(frozen=True, eq=False)
class Retune:
    """The user's `train` as a learner."""

    subject: LanguageSubject
    target: Spoken
    rows: Ints  # in the subject, by the ids that the attacks see

    def fit(self, records: Records, seed: int) -> Spoken:
        from mia.adapters.hugging_face.opening import language_model

        own, retrain = self.target.model, self.subject.retrain
        assert own
        assert retrain
        try:
            tuned = language_model(
                retrain(self.rows[records.ids]), Companions(own.tokenizer), own.wording
            )
        except Exception as error:  # the user's training may raise anything
            raise RefitError(first_line(error)) from error
        answers = Spoken.of(tuned, self.target.records, beside_base=False).answers
        if np.array_equal(answers["log_p"], self.target.answers["log_p"]):
            raise RefitError("it gave the audited model again")
        return Spoken(self.target.records, answers)
