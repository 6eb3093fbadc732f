import io
import json

from PIL import Image, PngImagePlugin

from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from evaluator.media.images import store_image
from tests.support.challenges import HIDDEN_ANSWER, hidden_inputs, small_challenge


def test_a_script_gets_allowed_columns_and_opaque_names_alone(challenge, tmp_path):
    inputs = hidden_inputs(challenge, tmp_path / "cache")
    text = (inputs.folder / "metadata.jsonl").read_text()
    rows = [json.loads(line) for line in text.splitlines()]
    assert {tuple(row) for row in rows} == {("index", "img_id", "file_name", "question")}
    assert [row["index"] for row in rows] == list(range(11))
    assert not any(word in text for word in (HIDDEN_ANSWER, "public", "private"))
    assert {(inputs.folder / row["file_name"]).stat().st_mtime for row in rows} == {0}


def test_public_and_private_rows_are_mixed_by_the_seed(challenge, tmp_path):
    keys = hidden_inputs(challenge, tmp_path / "a").asked
    splits = [key.partition("-")[0] for key, _ in keys]
    assert splits not in (sorted(splits), sorted(splits, reverse=True))
    assert hidden_inputs(challenge, tmp_path / "b").asked == keys
    assert hidden_inputs(small_challenge(tmp_path / "other", top="seed = 1"), tmp_path / "c").asked != keys


def test_embedded_metadata_is_stripped_and_pixels_are_kept(tmp_path):
    notes, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text("diagnosis", "canary")
    Image.linear_gradient("L").save(buffer, "PNG", pnginfo=notes, icc_profile=b"canary")
    stored = Image.open(tmp_path / store_image(Image.open(buffer), tmp_path))
    assert stored.tobytes() == Image.linear_gradient("L").tobytes()
    assert stored.info == {}


def test_a_split_reads_back_as_it_was_written(challenge):
    items = challenge.items(1, Split.PUBLIC)
    challenge.write_split(1, Split.PUBLIC, items)
    assert Challenge(challenge.folder).items(1, Split.PUBLIC) == items
    assert items[3].references == (HIDDEN_ANSWER,)
