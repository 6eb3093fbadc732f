import random
from dataclasses import replace

import pytest
from PIL import Image

from evaluator.answering.questions import question_of
from evaluator.answering.settings import Settings
from evaluator.encoders import has_vision
from tests.support.needs import need

pytestmark = pytest.mark.slow
SETTINGS = Settings(model="tiny", system="Be brief.", max_new_tokens=8)
ASKED = ["Is it?", "Is it a CT?", "Which organ is this, and is it normal?", "Is it?", "How many?"]
# Images of other shapes have prefixes of other lengths.
SIZES = {"wide": (130, 60), "square": (64, 64), "tall": (50, 140)}
ROWS = [(scan, text) for text in ASKED for scan in ("wide", "square")] + [("tall", "What?")]


@pytest.fixture(autouse=True)
def vision():
    need(has_vision(), "the vision extra is not installed")


def show(scan):
    width, height = SIZES[scan]
    return [Image.frombytes("RGB", (width, height), random.Random(scan).randbytes(3 * width * height))]


def questions(rows=ROWS, **columns):
    return [question_of({"question": text, **columns}, SETTINGS, scan) for scan, text in rows]


def engine_of(family, settings=SETTINGS):
    from evaluator.answering.engine import Engine
    from tests.support.tiny_vlms import tiny

    model, processor = tiny(family)
    return Engine(model, processor, settings), model, processor


def all_replies(engine, asked):
    replies = {row: text for batch in engine.replies(asked, show) for row, text in batch.items()}
    return [replies[row] for row in range(len(asked))]


def plain_reply(model, processor, question):
    """One row, as transformers' own manual has it."""
    (image,) = show(question.scan)
    if processor.chat_template:
        system = {"role": "system", "content": [{"type": "text", "text": SETTINGS.system}]}
        content = [{"type": "image", "image": image}, {"type": "text", "text": question.prompt}]
        inputs = processor.apply_chat_template(
            [system, {"role": "user", "content": content}],
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
    else:
        inputs = processor(images=image, text=question.prompt, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=SETTINGS.max_new_tokens, do_sample=False)
    return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()


def count_images(model):
    """A list that grows by one for each pass of the vision tower."""
    passes = []
    model.get_encoder("image").register_forward_hook(lambda *_: passes.append(1))
    return passes


@pytest.mark.parametrize(
    ("family", "shares"),
    [
        ("llava", True),
        ("qwen2_5_vl", True),
        ("qwen3_vl", True),
        ("gemma3", True),
        ("gemma3_past_its_window", True),
        ("internvl", True),
        ("paligemma", False),
        ("paligemma_with_chat", False),
    ],
)
def test_each_family_replies_as_it_does_to_one_row_at_a_time(family, shares):
    engine, model, processor = engine_of(family)
    asked = questions()
    expected = [plain_reply(model, processor, question) for question in asked]
    assert len(set(expected)) > 5
    assert all_replies(engine, asked) == expected
    assert engine.shares_prefixes == shares


def test_an_image_is_encoded_once_even_where_its_questions_are_asked_again():
    engine, model, _ = engine_of("llava")
    asked = questions(options={"A": "liver", "B": "lung"})
    all_replies(engine, asked[:4])
    passes = count_images(model)
    assert set(all_replies(engine, asked)) <= {"A", "B"}
    assert len(passes) == 1


@pytest.mark.parametrize("family", ["qwen3_vl", "paligemma"])
def test_a_closed_question_gets_an_allowed_answer_whatever_was_replied_first(family):
    engine, _, _ = engine_of(family)
    closed = Settings(model="", prompt=[{"text": "{question}", "allowed": ["yes", "no", "not sure"]}])
    asked = [question_of({"question": text}, closed, scan) for scan, text in ROWS]
    assert set(all_replies(engine, asked)) <= {"yes", "no", "not sure"}


def test_batches_shrink_until_they_fit_and_no_row_is_lost(monkeypatch, capsys):
    import torch

    engine, model, _ = engine_of("llava")
    expected, generate = all_replies(engine, questions()), model.generate

    def with_little_memory(**inputs):
        if len(inputs["input_ids"]) > 2:
            raise torch.OutOfMemoryError
        return generate(**inputs)

    monkeypatch.setattr(model, "generate", with_little_memory)
    assert all_replies(engine, questions()) == expected
    assert "batches are smaller" in capsys.readouterr().err


def test_a_row_that_does_not_fit_alone_ends_the_run(monkeypatch):
    import torch

    engine, model, _ = engine_of("llava")

    def without_memory(**_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(model, "generate", without_memory)
    with pytest.raises(torch.OutOfMemoryError):
        all_replies(engine, questions())


def test_a_gpu_batch_grows_by_what_the_first_image_took(monkeypatch):
    import torch

    from evaluator.answering.batches import BatchSize

    gigabytes = {"memory_allocated": 14, "max_memory_allocated": 16, "memory_reserved": 17}
    for name, value in gigabytes.items():
        monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value << 30)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (63 << 30, 80 << 30))
    size, groups = BatchSize(torch.device("cuda"), 0), [[0, 1, 2]] * 100
    assert len(size.first_batch(groups)) == 1
    size.grow_after(1)
    assert len(size.first_batch(groups)) == 26


def test_a_tokenizer_without_a_pad_token_pads_with_its_end():
    from evaluator.answering.engine import Engine
    from tests.support.tiny_vlms import tiny

    expected, (model, processor) = all_replies(engine_of("llava")[0], questions()), tiny("llava")
    processor.tokenizer.pad_token = None
    assert all_replies(Engine(model, processor, SETTINGS), questions()) == expected


def scripted(engine, model, processor, script):
    """Makes the model reply with this text, as far as it is given room."""
    tokens, steps = [*processor.tokenizer.encode(script), 1], []

    def force(module, inputs, logits):
        logits[..., tokens[min(len(steps), len(tokens) - 1)]] += 1e4
        steps.append(1)

    model.lm_head.register_forward_hook(force)
    (reply,) = all_replies(engine, questions(ROWS[:1]))
    return reply


@pytest.mark.parametrize(
    ("script", "reply"),
    [
        (
            "<think>Let me look at it for long.</think>A cyst",
            "<think>Let me look at it for long.</think>A cyst",
        ),
        ("<think></think>A cyst or so", "<think></think>A cyst or so"),
        ("A cyst, and much more of the same", "A cyst,"),
    ],
)
def test_only_a_model_that_thinks_gets_more_room(script, reply):
    settings = replace(SETTINGS, max_new_tokens=16 if "</think>A cyst or" in script else 8)
    assert scripted(*engine_of("llava", settings), script) == reply


def test_thinking_that_the_template_has_opened_gets_room_too():
    engine, model, processor = engine_of("llava")
    processor.chat_template += "<think>"
    reply = scripted(engine, model, processor, "Let me look at it for long.</think>A cyst")
    assert questions()[0].answer(reply) == "A cyst"


def test_a_template_without_a_system_role_still_gets_the_line():
    from evaluator.answering.encoding import Encoder
    from tests.support.tiny_vlms import tiny

    model, processor = tiny("llava")
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    processor.chat_template = refusal + processor.chat_template
    inputs = Encoder(model.config, processor, "Be brief.").whole([show("wide")], questions(ROWS[:1]))
    assert "Be brief.\nIs it?" in processor.decode(inputs["input_ids"][0])
