from typing import ClassVar

from mia.attacks.regression import RegressionAttack
from mia.settings import settings
from mia.training.families import Normal


@settings
class Gaussian(RegressionAttack):
    """The quantile attack's parametric form, for little data (Bertran et al. 2023, Sec. 4).

        q_alpha(x, y) = mu(x, y) + sigma(x, y) Phi^-1(1 - alpha)

    mu and log sigma maximise the likelihood of the public records' signals.

    Args:
        regressor: The model that predicts mu and sigma.
        use_label: Whether it reads the label. False gives the paper's q(x).
        search_trials: Optuna trials that tune it.
        validation: The share of the public records for early stopping and search.
        signal: "hinge" or "log_odds", for a classifier.
        queries: How many views of an image are asked about.

    Example:
        >>> import mia
        >>> from sklearn import datasets, ensemble
        >>> X, y = datasets.make_classification(400, flip_y=0.3, random_state=0)
        >>> model = ensemble.RandomForestClassifier(10, random_state=0).fit(X[:200], y[:200])
        >>> attack = Gaussian()
        >>> results = mia.audit(model, (X[:200], y[:200]), (X[200:], y[200:]), attacks=[attack])
        >>> results.summary["attacks"][0]["auc"] > 0.7
        True
    """

    name: ClassVar[str] = "gaussian"

    @property
    def family(self) -> Normal:
        return Normal()
