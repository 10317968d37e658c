import zlib
from typing import ClassVar

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.data.modalities.text import as_texts
from mia.settings import settings


@settings
class Zlib(NamedAttack):
    """Minus the loss, over the compressed size of the text (Carlini et al., arXiv:2012.07805)."""

    name: ClassVar[str] = "zlib"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="tokens", features=True)

    def score(self, attacker: Attacker) -> Floats:
        tokens = attacker.target.tokens(attacker.candidates)
        texts = as_texts(attacker.candidates.features)
        sizes = [len(zlib.compress(text.answer.encode())) for text in texts]
        return tokens.mean(tokens["log_p"]) / sizes
