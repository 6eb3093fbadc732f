"""A starter that answers questions with a model from transformers.

MODEL may be a public model, one that the challenge shares, or this repo's own ID. The rehearsal is online
and caches what it loads; the hidden run is offline, so load everything before the first question.
"""

import json
import os
from pathlib import Path
from statistics import mode

import torch
from PIL import Image
from transformers import BlipForQuestionAnswering, BlipProcessor

MODEL = "Salesforce/blip-vqa-base"

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor = BlipProcessor.from_pretrained(MODEL)
    model = BlipForQuestionAnswering.from_pretrained(MODEL).to(device).eval()

    folder = Path(os.environ["MEDVQA_INPUT"])
    rows = [json.loads(line) for line in (folder / "metadata.jsonl").read_text("utf-8").splitlines()]
    predictions = []
    for row in rows:
        # This model takes one image at a time, so where a row has several, up to nine of them vote.
        names = row.get("file_names", [row["file_name"]])
        images = [Image.open(folder / name).convert("RGB") for name in names[:: (len(names) + 8) // 9]]
        inputs = processor(images=images, text=[row["question"]] * len(images), return_tensors="pt").to(
            device
        )
        with torch.inference_mode():
            tokens = model.generate(**inputs, max_new_tokens=20)
        answer = mode(processor.batch_decode(tokens, skip_special_tokens=True))
        predictions.append({"index": row["index"], "answer": answer})
        print(f"{len(predictions)}/{len(rows)} {row['question']} {answer}")
    OUTPUT.write_text(json.dumps({"predictions": predictions}))


if __name__ == "__main__":
    main()
