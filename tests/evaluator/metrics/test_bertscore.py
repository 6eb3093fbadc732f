import pytest

from evaluator.challenge.metric_tables import MetricTable
from evaluator.encoders import has_vision
from evaluator.items import Answer
from evaluator.metrics.texts import bertscore
from tests.support.challenges import item
from tests.support.needs import need

pytestmark = pytest.mark.slow
# Model-written.
ROWS = [
    ("There is one polyp, 5-10 mm.", ["A single polyp is seen.", "One small polyp"]),
    ("Oesophagitis", ["Oesophagitis"]),
    ("no " * 600, ["The mucosa is normal, with no lesion."]),
    ("\u809d\u810f", ["liver"]),
]


@pytest.mark.parametrize(
    ("model", "layer"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", 3),
        pytest.param("FacebookAI/roberta-large", 17, marks=pytest.mark.heavy),
    ],
)
def test_it_equals_the_package_and_embeds_nothing_twice(tmp_path, monkeypatch, model, layer):
    need(has_vision(), "the vision extra is not installed")
    import bert_score

    metric = MetricTable(id="bertscore", model=model, layer=layer).resolve(tmp_path, {})
    texts, references = map(list, zip(*ROWS, strict=True))
    arguments = [item(*own) for own in (*references, ["yes"])], list(map(Answer, [*texts, ""]))
    theirs = bert_score.score(texts, references, model_type=model, num_layers=layer)[2].tolist()
    ours = metric.statistics(*arguments)[:, 0]
    assert ours == pytest.approx([*theirs, 0], abs=1e-4)
    monkeypatch.setattr(bertscore, "embedder", None)
    assert metric.statistics(*arguments)[:, 0].tolist() == ours.tolist()
