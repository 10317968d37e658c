"""Look for the most useful settings whose leakage the final audit could prove to be small."""

import math
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import optuna

from mia.errors import InputError, MiaError, first_line
from mia.hardening.bench import Bench
from mia.hardening.journal import Journal, Trial
from mia.hardening.recipes import Settings, rounded
from mia.runtime import progress

_PENALTY = 0.3  # of the utility, for each unit of separation above the aim
_SAFER = 0.6  # the second finalist's separation, over the first's
_FLOOR = 0.15  # of separations that are compared, as smaller ones are mostly noise


@dataclass
class Search:
    bench: Bench
    aim: float  # a separation
    journal: Journal
    file: Path | None
    seconds: float
    n_trials: int

    def run(self) -> None:
        """A ladder first, a full audit to scale the cheap attack, Optuna, and one more audit."""
        first = self.bench.recipes.first_tried()[: self.n_trials]
        with progress.task("Trying settings", self.n_trials) as advance:
            advance(len(self.journal.trials))
            for settings in first[len(self.journal.trials) :]:
                if self._has_time or len(self._done) < 2:
                    self._try(settings)
                    advance(1)
            # The model's own recipe, which has no settings, says nothing of the space.
            if len(self.journal.trials) > len(self._done) and not any(t.places for t in self._done):
                reason = self.journal.trials[-1].failure
                self.journal.trials.clear()  # the cause may pass
                self.journal.save(self.file)
                raise InputError(
                    f"No model could be trained ({reason}). Check `train` and `space`."
                )
            if not any(trial.audited is not None for trial in self._done):
                self._audit(min(self._done, key=lambda t: abs(self.estimate(t) - 1.5 * self.aim)))
            while len(self.journal.trials) < self.n_trials and self._has_time:
                self._try(self._suggested())
                advance(1)
        if sum(trial.audited is not None for trial in self._done) < 2:
            self._audit(self.finalists()[0])

    def finalists(self) -> list[Trial]:
        """The most useful within the aim, and a safer one in case that fails."""
        first = self._best_within(self.aim)
        second = self._best_within(_SAFER * min(self.estimate(first), self.aim))
        return [first] if second is first else [first, second]

    def estimate(self, trial: Trial) -> float:
        """The separation that a full audit would find."""
        assert trial.separation is not None
        audited = [each for each in self._done if each.audited is not None]
        alike = [each for each in audited if self._method(each) == self._method(trial)] or audited
        full, cheap = (
            sum(max(getattr(each, name), 0) for each in alike) + _FLOOR
            for name in ("audited", "separation")
        )
        scaled = trial.separation * full / cheap
        return scaled if trial.audited is None else (scaled + 2 * trial.audited) / 3

    def settings_of(self, trial: Trial) -> Settings:
        space = self.bench.recipes.space
        return {name: space[name].to_external_repr(at) for name, at in trial.places.items()}

    @property
    def _done(self) -> list[Trial]:
        return [trial for trial in self.journal.trials if trial.failure is None]

    @property
    def _has_time(self) -> bool:
        return sum(trial.seconds for trial in self.journal.trials) < self.seconds

    def _method(self, trial: Trial) -> str:
        return self.bench.recipes.method(self.settings_of(trial))

    def _best_within(self, most: float) -> Trial:
        within = [trial for trial in self._done if self.estimate(trial) <= most]
        return max(within, key=self._merit) if within else min(self._done, key=self.estimate)

    def _merit(self, trial: Trial) -> float:
        assert trial.utility is not None
        unit = max(abs(each.utility or 0) for each in self._done[:2])
        return trial.utility - _PENALTY * unit * max(self.estimate(trial) - self.aim, 0)

    def _suggested(self) -> Settings:
        """From a fresh study, so that a resumed search goes on as it would have."""
        space, trials = self.bench.recipes.space, self.journal.trials
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=4, multivariate=True, seed=self.bench.options.seed + len(trials)
            )
            study = optuna.create_study(direction="maximize", sampler=sampler)
            worst = min(map(self._merit, self._done))
            for trial in filter(lambda each: each.places, trials):
                value = worst if trial.failure else self._merit(trial)
                params = self.settings_of(trial)
                study.add_trial(
                    optuna.create_trial(params=params, distributions=space, value=value)
                )
            return study.ask(space).params

    def _try(self, settings: Settings) -> None:
        space, start = self.bench.recipes.space, time.perf_counter()
        settings = rounded(settings, space)
        trial = Trial(places={n: space[n].to_internal_repr(v) for n, v in settings.items()})
        earlier = next((each for each in self.journal.trials if each.places == trial.places), None)
        if earlier:
            trial = earlier.model_copy(update={"audited": None})
        else:
            try:
                trial.utility, trial.separation = self.bench.tried(settings)
                if not math.isfinite(trial.utility):
                    raise MiaError("its utility is not finite")
            except Exception as error:  # some settings may not go together
                trial.utility, trial.failure = None, first_line(error)
        trial.seconds = time.perf_counter() - start
        self.journal.trials.append(trial)
        self.journal.save(self.file)

    def _audit(self, trial: Trial) -> None:
        if self.bench.is_cheap_attack_full or trial.audited is not None:
            return
        bench, settings, start = self.bench, self.settings_of(trial), time.perf_counter()
        with progress.task("Auditing a candidate in full"):
            trial.audited = bench.separation_in(bench.audit(bench.fit(settings), settings, False))
        trial.seconds += time.perf_counter() - start
        self.journal.save(self.file)
