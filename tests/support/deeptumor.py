"""A look-alike of DeepTumorVQA's own folder. Its pictures are noise, and its texts are ours."""

import json

import av
import nibabel
import numpy as np
from PIL import Image

PASSAGES = [
    {"keywords": ["fatty liver", "steatosis"], "text": "A passage on fat in the liver.", "source": "A"},
    {"keywords": ["liver size", "hepatomegaly"], "text": "A passage on the liver's size.", "source": "B"},
    {"keywords": ["spleen"], "text": "A passage on the spleen.", "source": "C"},
]
PARTS = ("volume", "slice", "video", "oracle", "predicted", "vision")
TITLE_CANARY = "CANARY-PATIENT"


def deeptumor_folder(folder, cases=12, parts=PARTS):
    random, rows, caches = np.random.default_rng(0), [], {"oracle": {}, "predicted": {}}
    for number in range(cases):
        name, volume = f"BDMAP_{number:08}", 1000 + 150 * number
        voxels = random.integers(-1000, 400, (16, 16, 4)).astype(np.int16)
        pictures = random.integers(0, 255, (6, 16, 16), dtype=np.uint8)
        if "volume" in parts:
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), _new(folder / f"ct/{name}/ct.nii.gz"))
        if "slice" in parts:
            Image.fromarray(pictures[0]).save(_new(folder / f"images_2d/whole/{name}.png"))
        if "video" in parts:
            _save_video(_new(folder / f"videos/whole/{name}.mp4"), pictures[1:4])
        if "vision" in parts:
            for organ, picture in zip(("liver", "left_kidney"), pictures[4:], strict=True):
                Image.fromarray(picture).save(_new(folder / f"images_2d/organ/{name}_{organ}.png"))
        # The predicted masks are wrong for every third scan.
        for mode, measured in (("oracle", volume), ("predicted", volume + 900 * (number % 3 == 0))):
            caches[mode][name] = {
                "segment": {"liver": {"mask_found": True, "mask_path": f"/data/{name}/liver.nii.gz"}},
                "measure": {"liver": {"volume_cm3": {"value": measured, "unit": "cm3"}}},
            }
        rows.append(_row(number, name, volume))
    for mode, file in (("oracle", "oracle_tool"), ("predicted", "totalsegmentator")):
        if mode in parts:
            _new(folder / f"tool_cache/benchmark_{file}_cache.json").write_text(
                json.dumps({"cache": caches[mode]})
            )
    _new(folder / "knowledge.json").write_text(json.dumps(PASSAGES))
    (folder / "test_qa.json").write_text(json.dumps(rows))
    return folder


def _row(number, name, volume):
    right = number % 4
    options = " ".join(f"{letter}: {volume + 300 * (at - right)}" for at, letter in enumerate("ABCD"))
    question = "What is the liver's volume in cm3?"
    return {
        "qid": number,
        "image_id": name,
        "question": question,
        "answer": str(volume),
        "mc_question": f"{question} {options}",
        "correct_option": "ABCD"[right],
        "question_type": "measurement",
        "question_subtype": "organ volume measurement",
        "requires_tools": ["measure"],
        "sex": "F",
    }


def _new(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _save_video(path, frames):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = TITLE_CANARY
        stream = container.add_stream("mpeg4", rate=5)
        stream.width = stream.height = 16
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
