"""The terms of a short medical answer: its words, where each of the usual synonyms counts as one."""

import re
from functools import lru_cache

from evaluator.reading.words import content_words

# As `content_words` spells them. The first of each is the term.
_SYNONYMS = (
    ("ct", "computed tomography", "computerized tomography", "cat"),
    ("mri", "magnetic resonance imaging", "magnetic resonance", "mr"),
    ("xray", "x ray", "xr", "radiograph", "radiography", "plain film"),
    ("chest xray", "cxr"),
    ("ultrasound", "ultrasonography", "sonography", "sonogram", "us"),
    ("pet", "positron emission tomography"),
    ("flair", "fluid attenuated inversion recovery"),
    ("dwi", "diffusion"),
    ("pa", "posteroanterior", "posterior anterior", "postero anterior"),
    ("ap", "anteroposterior", "anterior posterior", "antero posterior"),
    ("axial", "transverse", "transaxial"),
    ("sagittal", "saggital"),
    ("chest", "thorax", "thoracic"),
    ("abdomen", "abdominal"),
    ("pelvis", "pelvic"),
    ("lung", "pulmonary"),
    ("heart", "cardiac"),
    ("liver", "hepatic"),
    ("kidney", "renal"),
    ("spleen", "splenic"),
    ("pancrea", "pancreatic"),
    ("stomach", "gastric"),
    ("brain", "cerebral"),
    ("cerebellum", "cerebellar"),
    ("aorta", "aortic"),
    ("esophagus", "oesophagus", "esophageal", "oesophageal"),
    ("bowel", "intestine", "intestinal"),
    ("csf", "cerebrospinal fluid"),
    ("ivc", "inferior vena cava"),
    ("svc", "superior vena cava"),
    ("mca", "middle cerebral artery"),
    ("gi", "gastrointestinal"),
    ("cardiomegaly", "enlarged heart"),
    ("infarct", "infarction"),
    ("hemorrhage", "haemorrhage", "bleeding"),
    ("edema", "oedema"),
    ("tumor", "tumour"),
    ("fat", "adipose tissue", "adipose"),
    ("gray", "grey"),
    ("round", "circular", "rounded"),
    ("both", "bilateral", "bilaterally"),
    ("left", "l"),
    ("right", "r"),
    ("female", "woman"),
    ("male", "man"),
)
# They only say what kind of answer it is.
_GENERAL = frozenset(
    [
        "plane",
        "view",
        "side",
        "sided",
        "region",
        "area",
        "part",
        "cavity",
        "weighted",
        "imaging",
        "sequence",
        "color",
    ]
)
# An answer that has two terms of one of these, where one is wanted, is two guesses.
_RIVALS = (
    {"left", "right", "both"},
    {"upper", "middle", "lower"},
    {"anterior", "posterior"},
    {"frontal", "parietal", "temporal", "occipital"},
    {"axial", "coronal", "sagittal"},
    {"pa", "ap"},
    {"ct", "mri", "xray", "ultrasound", "pet"},
    {"t1", "t2", "dwi"},
    {"head", "neck", "chest", "abdomen", "pelvis"},
    {"brain", "lung", "heart", "liver", "kidney", "spleen", "pancrea", "stomach", "colon", "bladder"},
    {"black", "white", "gray", "red", "pink", "yellow", "green", "blue", "brown"},
    {"normal", "abnormal"},
    {"benign", "malignant"},
    {"female", "male"},
)
_TERM_OF = {synonym: term for term, *synonyms in _SYNONYMS for synonym in synonyms}
_SYNONYM = re.compile(rf"(?<!\S)(?:{'|'.join(sorted(_TERM_OF, key=len, reverse=True))})(?!\S)")


@lru_cache(maxsize=8192)
def terms(text: str) -> frozenset[str]:
    spelt = _SYNONYM.sub(lambda synonym: _TERM_OF[synonym[0]], " ".join(content_words(text)))
    return frozenset(spelt.split()) - _GENERAL


def rivals_of(wanted: frozenset[str]) -> frozenset[str]:
    return frozenset().union(*(rivals for rivals in _RIVALS if rivals & wanted))
