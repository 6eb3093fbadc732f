"""METEOR (Banerjee and Lavie 2005) as NLTK computes it, with each word's stem and synonyms looked up once."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from typing import Any

from evaluator.metrics.answers.overlap import BestPair
from evaluator.reading.words import Tokens, words

# Punkt's English abbreviations of more than one letter. Its model cannot be installed from a package.
ABBREVIATIONS = frozenset(
    """
    jan feb aug sep sept oct nov dec tues wed fri yr
    ala ariz calif colo conn ct fla ga ill kan ky mich minn nev ok okla ore pa tenn va vt wash wis
    adm col dr gen jr lt maj messrs mr mrs ms prof rep reps sen sr
    ave bros chg cie co corp cos ft inc ltd mg st sw vs ph.d w.va
    """.split()  # noqa: SIM905
) | frozenset(
    ".".join(initials)
    for initials in """
    aa ac ad ag ah am ame as at bf bv cit comb cv dc dh dw ef eh el em fg fj gd gf gk hc hf hm ims jb jc jj
    jk jp jr la lf lp mba mdc mj nc nd nh nj nm nv ny pam pm ra rh ri rj rk rt sa say sc sg spa ss tj uk un
    us usa ussr wc wr ww
    """.split()  # noqa: SIM905
)
_PERIOD = re.compile(r"""(?<!\S)[("\[{]*+(\S*?)(?<!\.)\.["')\]}]*+\s+(?=(\S))""")
# Words, with commas or semicolons after them and a period at the end: Treebank only parts those off.
_PLAIN = re.compile(r"(?:[A-Za-z0-9]++(?:-[A-Za-z0-9]++)*+(?:[,;]? ++|\.?\Z))*+")
_FUSED = re.compile(r"cannot|gimme|gonna|gotta|lemme|wanna", re.IGNORECASE)


@cache
def _nltk() -> tuple[Any, Any, Any]:
    from nltk.stem.porter import PorterStemmer
    from nltk.tokenize import NLTKWordTokenizer

    from evaluator.metrics.texts.wordnet import load_wordnet

    return NLTKWordTokenizer(), PorterStemmer(), load_wordnet()


def sentences(text: str) -> Iterator[str]:
    start = 0
    for period in _PERIOD.finditer(text):
        word, following = period[1].lower(), period[2]
        is_number = re.fullmatch(r"-?[.,]?\d[\d,.-]*", word) and following.islower()
        is_initial = len(word) == 1 and word.isalpha()
        if not (is_number or is_initial or word.rpartition("-")[2] in ABBREVIATIONS):
            yield text[start : period.end()].rstrip()
            start = period.end()
    yield text[start:].rstrip()


@lru_cache(maxsize=8192)
def tokens(text: str) -> Tokens:
    if _PLAIN.fullmatch(text) and not _FUSED.search(text):
        return tuple(re.findall(r"[,;.]|[^ ,;.]+", text.lower()))
    return tuple(token.lower() for sentence in sentences(text) for token in _nltk()[0].tokenize(sentence))


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    return str(_nltk()[1].stem(word))


@lru_cache(maxsize=65536)
def _synonyms(stem: str) -> frozenset[str]:
    names = (name for synset in _nltk()[2].synsets(stem) for name in synset.lemma_names())
    return frozenset(name for name in names if "_" not in name)


def _align(
    ours: dict[int, str], theirs: dict[int, str], fitting: Callable[[str], Collection[str]]
) -> Iterator[tuple[int, int]]:
    """From last to first, give each token the last free one that fits, and take both out."""
    free: dict[str, list[int]] = {}
    for position, word in theirs.items():
        free.setdefault(word, []).append(position)
    for position in reversed(list(ours)):
        if not theirs:
            return
        if found := [free[word] for word in fitting(ours[position]) if free.get(word)]:
            partner = max(found, key=lambda positions: positions[-1]).pop()
            del ours[position], theirs[partner]
            yield position, partner


class Meteor(BestPair):
    name, title = "meteor", "METEOR"

    def __init__(self, *, official: bool) -> None:
        self.is_official = official
        self.version, self._tokens = (1, tokens) if official else (2, words)

    def prepare(self) -> None:
        _nltk()

    def pair_score(self, candidate: str, reference: str) -> float:
        # Also where no synonym is needed: whether WordNet is missing must not depend on the answers.
        self.prepare()
        ours, theirs = dict(enumerate(self._tokens(candidate))), dict(enumerate(self._tokens(reference)))
        lengths = len(ours), len(theirs)
        matches = set(_align(ours, theirs, lambda word: (word,)))
        if ours and theirs:
            ours, theirs = ({at: _stem(word) for at, word in side.items()} for side in (ours, theirs))
            matches.update(_align(ours, theirs, lambda stem: (stem,)))
            matches.update(_align(ours, theirs, _synonyms))
        if not matches:
            return 0.0
        precision, recall = (len(matches) / length for length in lengths)
        chunks = sum((one - 1, other - 1) not in matches for one, other in matches)
        # NLTK also penalises a perfect answer, by half if it is one word.
        is_whole = chunks == precision == recall == 1 and not self.is_official
        penalty = 0 if is_whole else 0.5 * (chunks / len(matches)) ** 3
        return precision * recall / (0.9 * precision + 0.1 * recall) * (1 - penalty)
