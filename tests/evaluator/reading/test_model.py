"""The reader's model: its arithmetic, its files, and what is kept of its answers."""

import csv
import json

import numpy as np
import pytest

from evaluator.encoders import has_vision
from evaluator.errors import Failed
from evaluator.items import Answer
from evaluator.reading import model
from evaluator.reading.reader import read_replies
from evaluator.reading.t5 import T5
from evaluator.scoring_folders import ScoringFolders
from tests.support.challenges import item
from tests.support.needs import need
from tests.support.populations import row, set_of
from tests.support.servers import medvqa

WORDY = "Based on the X-ray, there is no pneumothorax."


def test_it_computes_what_transformers_computes(reader_folder):
    need(has_vision(), "the vision extra is not installed")
    import torch
    from transformers import AutoTokenizer, T5ForConditionalGeneration

    pinned = {"pretrained_model_name_or_path": model.REPO, "revision": model.COMMIT}
    theirs, tokenizer = (
        T5ForConditionalGeneration.from_pretrained(**pinned),
        AutoTokenizer.from_pretrained(**pinned),
    )
    passages = [
        "The mass lies in the right upper lobe.",
        "It is a scan. " * 30 + "The mass is in the left kidney.",
    ]
    prompts = [
        f"{passage}\n\nAnswer this question based on the article: Where is the mass?" for passage in passages
    ]
    ours, words = T5(reader_folder), ["right", "left", "the"]
    for prompt, passage, shares, (start, end) in zip(
        prompts, passages, ours.weigh(prompts, words), ours.quote(prompts, passages, 20), strict=True
    ):
        inputs = tokenizer(prompt, return_tensors="pt")
        with torch.inference_mode():
            scores = theirs(**inputs, decoder_input_ids=torch.tensor([[0]])).logits[0, 0]
            written = tokenizer.decode(
                theirs.generate(**inputs, max_new_tokens=20)[0], skip_special_tokens=True
            )
        expected = scores[[tokenizer.encode(word)[0] for word in words]].softmax(0).numpy()
        assert np.allclose(shares, expected, atol=1e-4)
        assert passage[start:end].strip() == written


def test_it_is_asked_once_for_a_question_and_reply_and_is_never_told_a_reference(
    reader_model, tmp_path, monkeypatch
):
    asked, answers = [], model._answers
    monkeypatch.setattr(model, "_answers", lambda batch: asked.extend(batch) or answers(batch))
    questions = {
        "Is there a pneumothorax?": ("yes", "no"),
        "What abnormality is seen?": ("canary", "pneumothorax"),
    }
    items = [
        item(text, inputs={"question": question}) for question, texts in questions.items() for text in texts
    ]
    for _ in range(2):
        with ScoringFolders(tmp_path, tmp_path).in_use():
            readings = [reading.text for reading in read_replies(items, [Answer(WORDY)] * 4)]
        assert readings == ["no", "no", "no pneumothorax", "no pneumothorax"]
    assert len(asked) == 2 and not any("canary" in request.prompt for request in asked)


def test_a_folder_with_other_weights_is_refused(tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_text("other weights")
    monkeypatch.setenv("MEDVQA_READER", str(tmp_path))
    with pytest.raises(Failed, match=r"is not the file of google/flan-t5-base.*hf download"):
        model.model_folder()


def test_the_reader_is_part_of_the_fingerprint_of_a_task_that_scores_readings(monkeypatch):
    def fingerprints():
        items = [row(0, 0, "Is it?", "yes")]
        return [set_of(items, metrics=[metric]).fingerprint for metric in ("accuracy", "vqa-med/accuracy")]

    before = fingerprints()
    monkeypatch.setattr("evaluator.challenge.test_sets.READER", "another")
    after = fingerprints()
    assert (before[0] != after[0], before[1] == after[1]) == (True, True)


def score_files(folder, *replies, flags=()):
    rows = "".join(f"{number},a.png,Is there a pneumothorax?,no\n" for number in range(len(replies)))
    (folder / "references.csv").write_text(f"id,image,question,answer\n{rows}")
    (folder / "run.json").write_text(
        json.dumps([{"id": n, "answer": reply} for n, reply in enumerate(replies)])
    )
    files = "--references", folder / "references.csv", "--predictions", folder / "run.json"
    return medvqa(
        "score", "--competition=custom", "--task=1", *files, *flags, env={"MEDVQA_HOME": str(folder)}
    )


@pytest.mark.slow
def test_without_it_bare_answers_are_scored_and_sentences_are_refused_with_the_fix(tmp_path):
    assert (
        json.loads(score_files(tmp_path, "No.", "yes", flags=["--json"]).stdout)["scores"]["accuracy"] == 0.5
    )
    done = score_files(tmp_path, "No.", WORDY)
    assert (done.returncode, done.stdout) == (1, "")
    assert "MEDVQA_READER" in done.stderr and "Traceback" not in done.stderr


def test_score_writes_each_rows_reading_and_counts_the_replies_without_an_answer(reader_model, tmp_path):
    done = score_files(tmp_path, WORDY, "=yes or no", "Yes", flags=["--rows", tmp_path / "rows.csv"])
    assert "Replies in which no answer was found: 1." in done.stdout
    rows = csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines())
    assert [(line["reply"], line["reading"], line["reference"], line["accuracy"]) for line in rows] == [
        (WORDY, "no", "no", "1.0"),
        ("'=yes or no", "", "no", "0.0"),
        ("Yes", "yes", "no", "0.0"),
    ]
    assert "overwrite" in score_files(tmp_path, "no", flags=["--rows", tmp_path / "run.json"]).stderr
