"""The engine beside a plain batched `generate`, with SmolVLM in float32 on real radiology images.

Usage: python -m benchmarks.engine [IMAGES [unsplit]]

SmolVLM cuts an image into up to 17 tiles. With `unsplit` it takes one, so that more replies can be compared.
"""

import io
import sys
import time
from dataclasses import replace

from PIL import Image

from evaluator.answering.engine import Engine
from evaluator.answering.loading import load
from evaluator.answering.questions import question_of
from evaluator.answering.settings import Settings
from tests.support.needs import SCORING
from tests.support.radiology import radiology_images

SETTINGS = Settings(model="HuggingFaceTB/SmolVLM-256M-Instruct", dtype="float32")
PLAIN_BATCH = 4
QUESTIONS = [
    "What part of the body is shown?",
    "Is this a CT?",
    "Is this an X-ray?",
    "What imaging modality was used?",
    "In what plane was this image taken?",
    "Is there a fracture?",
    "Is the image normal?",
    "Was contrast given?",
    "What is the main abnormality?",
    "How many lesions are there?",
    "On which side is the finding?",
    "Is there any text in the image?",
    "Which organ system is affected?",
    "Are there any implants or tubes?",
]


def plain(model, processor, questions, show):
    replies = []
    for start in range(0, len(questions), PLAIN_BATCH):
        chats = []
        for question in questions[start : start + PLAIN_BATCH]:
            (image,) = show(question.scan)
            content = [{"type": "image", "image": image}, {"type": "text", "text": question.prompt}]
            chats.append([{"role": "user", "content": content}])
        inputs = processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True, "padding_side": "left"},
        )
        tokens = model.generate(**inputs, max_new_tokens=SETTINGS.max_new_tokens, do_sample=False)
        texts = processor.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        replies += [text.strip() for text in texts]
    return replies


def tuned(model, processor, questions, show):
    replies = {}
    for batch in Engine(model, processor, SETTINGS).replies(questions, show):
        replies |= batch
    return [replies[row] for row in range(len(questions))]


def main(images, is_split):
    files = radiology_images(SCORING)
    model, processor = load(replace(SETTINGS, processor_options={"do_image_splitting": is_split}))
    tower, in_tower = model.get_encoder("image"), []
    tower.register_forward_pre_hook(lambda *_: in_tower.append(-time.perf_counter()))
    tower.register_forward_hook(lambda *_: in_tower.append(time.perf_counter()))

    def show(name):
        return [Image.open(io.BytesIO(files[name])).convert("RGB")]

    def timed(path, questions):
        in_tower.clear()
        started = time.perf_counter()
        return path(model, processor, questions, show), time.perf_counter() - started, sum(in_tower)

    for texts, count, target in ((QUESTIONS, images, 5), (QUESTIONS[:1], 2 * images, 1)):
        questions = [
            question_of({"question": text}, SETTINGS, name) for name in list(files)[:count] for text in texts
        ]
        ours, seconds, tower_seconds = timed(tuned, questions)
        theirs, plain_seconds, _ = timed(plain, questions)
        same = sum(one == other for one, other in zip(ours, theirs, strict=True))
        print(
            f"{count} images with {len(texts)} questions each: plain {plain_seconds:.0f} s, the engine "
            f"{seconds:.0f} s, {plain_seconds / seconds:.2f} times (target {target}). The vision tower is "
            f"{tower_seconds / seconds:.0%} of the engine's time. "
            f"{same} of {len(ours)} replies are the same.",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1, is_split="unsplit" not in sys.argv)
