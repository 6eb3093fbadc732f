"""Files laid out as other challenges' own. The English is from ../shared, and the rest is model-written."""

import csv
import json
import random
from itertools import islice

import pandas as pd

from tests.support.images import noise, png
from tests.support.needs import SCORING
from tests.support.sources import stand_in

_ORGANS = {
    "zh": "\u809d\u810f \u5de6\u80ba \u53f3\u80be \u5fc3\u810f \u8111\u5e72 \u813e \u80f0\u817a \u7ed3\u80a0",
    "es": "h\u00edgado pulm\u00f3n ri\u00f1\u00f3n coraz\u00f3n cerebro bazo p\u00e1ncreas colon",
}


def _table(name, count):
    with (SCORING / "real/kvasir-vqa" / name).open() as file:
        return random.Random(0).sample(list(csv.DictReader(file)), count)


def _neuroonco(part, key, count):
    images = json.loads((SCORING / f"real/mm-neuroonco/mm-neuroonco_benchmark_{part}_v1.0.json").read_text())
    return list(islice((pair for image in images for pair in image[key]), count))


def _json(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rows))
    return path


def _image(folder, name):
    stand_in(folder / name, name, format="PNG")
    return name


def kvasir_x1(folder, count):
    rows = [
        {
            "image": f"https://example.org/resolve/main/{_image(folder, f'images/k{n // 2}.jpg')}",
            "complexity": 1 + n % 2,
            "question": f"{row['question'].removeprefix('<MedVQA>')}{' Briefly.' * (n % 2)}",
            "answer": row["answer"] or "None.",
            "original": "CANARY",
            "question_class": ["abnormality", "colour"][: 1 + n % 2],
            "img_id": f"k{n // 2}",
        }
        for n, row in enumerate(_table("generated_llm_vqa.csv", count))
    ]
    pd.DataFrame(rows).to_parquet(folder / "test.parquet")
    return folder / "test.parquet"


def kvasir(folder, count):
    rows = [
        {
            "image": _image(folder, f"images/k{n // 2}.jpg"),
            "question": row["question"],
            "answer": row["answer"],
        }
        for n, row in enumerate(_table("kvasir_vqa_rows.csv", count))
    ]
    pd.DataFrame(rows).to_parquet(folder / "validation.parquet")
    return folder / "validation.parquet"


def mediqa(folder, count):
    shuffle, encounters = random.Random(0), []
    for n, pair in enumerate(_neuroonco("open", "qa_pairs", count)):
        texts = {"en": pair["reference_answer"]} | {
            key: " ".join(shuffle.sample(own.split(), 6)) for key, own in _ORGANS.items()
        }
        contents = {f"content_{language}": text for language, text in texts.items()}
        names = [
            _image(folder, f"images_test/IMG_ENC{n}_{k}.jpg").partition("/")[2] for k in range(1 + n % 3)
        ]
        responses = [{"author_id": "U1", "completeness": 1.0, "contains_freq_ans": 0} | contents]
        queries = {
            f"query_{part}_{language}": pair["question"] * (part == "content")
            for part in ("title", "content")
            for language in texts
        }
        encounters.append({"encounter_id": f"ENC{n}", "image_ids": names, **queries, "responses": responses})
    (folder / "df_userinfo.csv").write_text(
        "author_id,validation_level,rank_level\nU1,md_validated,level_4\n"
    )
    return _json(folder / "test.json", encounters)


def _short(count):
    return [
        (n, row["question"], row["answer"].partition(";")[0])
        for n, row in enumerate(_table("kvasir_vqa_rows.csv", count))
    ]


def _type(answer):
    return "CLOSED" if answer in ("yes", "no") else "OPEN"


def vqa_rad(folder, count):
    rows = [
        {
            "qid": n,
            "image_name": _image(folder, f"VQA_RAD Image Folder/synpic{n}.jpg").partition("/")[2],
            "question": question,
            "answer": int(answer) if answer.isdecimal() else answer,
            "answer_type": _type(answer) + " " * (n % 2),
            "question_type": "POS, PRES",
            "image_organ": "ABD",
            "phrase_type": "test_freeform" if n % 4 else "freeform",
        }
        for n, question, answer in _short(count)
    ]
    return _json(folder / "VQA_RAD Dataset Public.json", rows)


def slake(folder, count):
    rows, organs = [], _ORGANS["zh"].split()
    for n, question, answer in _short(count):
        common = {
            "img_id": n,
            "img_name": _image(folder, f"imgs/xmlab{n}/source.jpg").partition("/")[2],
            "modality": "CT",
        }
        common |= {"content_type": "Organ", "triple": ["vhead", "_", "_"]}
        rows.append(
            common
            | {
                "qid": 2 * n,
                "q_lang": "en",
                "question": question,
                "answer": answer * (n != 3),
                "answer_type": _type(answer),
            }
        )
        chinese = organs[n % 8] if n % 3 else ["\u662f\u7684", "\u4e0d\u662f"][n % 2]
        rows.append(
            common
            | {
                "qid": 2 * n + 1,
                "q_lang": "zh",
                "question": "\u8fd9\u662f\u4ec0\u4e48?",
                "answer": chinese,
                "answer_type": "OPEN" if n % 3 else "CLOSED",
            }
        )
    return _json(folder / "test.json", rows)


def path_vqa(folder, count):
    rows = [
        {"image": {"bytes": png(noise(n, (8, 8))), "path": None}, "question": q, "answer": a}
        for n, q, a in _short(count)
    ]
    pd.DataFrame(rows).to_parquet(folder / "test-00000.parquet")
    return folder / "test-00000.parquet"


def _choices(count):
    return enumerate(pair for pair in _neuroonco("closed", "vqa_pairs", count) if pair["answer"] != "E")


def pmc_vqa(folder, count):
    rows = [
        {
            "Figure_path": _image(folder, f"images/PMC{n}_F1.jpg")[7:],
            "Question": pair["question"],
            "Answer": pair["options"][pair["answer"]],
        }
        | {
            f"Choice {letter}": f" {letter}:{text} "
            for letter, text in pair["options"].items()
            if letter != "E"
        }
        | {"Answer_label": pair["answer"]}
        for n, pair in _choices(count)
    ]
    pd.DataFrame(rows).to_csv(folder / "test.csv", index=False)
    return folder / "test.csv"


def omnimedvqa(folder, count):
    sets = {"One": [], "Two": []}
    for n, pair in _choices(count):
        name = list(sets)[n % 2]
        sets[name].append(
            {
                "dataset": name,
                "question_id": f"{name}_{n}",
                "question_type": pair["question_type"],
                "question": pair["question"],
            }
            | {
                "gt_answer": pair["options"][pair["answer"]],
                "image_path": _image(folder, f"Images/{name}/{n}.png"),
                "modality_type": "MR",
            }
            | {f"option_{letter}": text for letter, text in pair["options"].items() if letter != "E"}
        )
    for name, rows in sets.items():
        _json(folder / f"QA_information/Open-access/{name}.json", rows)
    return folder / "QA_information/Open-access"


LOOKALIKES = {
    **dict.fromkeys(("medico-2025", "medico-2026"), kvasir_x1),
    "gi-2026": kvasir,
    **dict.fromkeys(("mediqa-m3g", "mediqa-wv"), mediqa),
    "vqa-rad": vqa_rad,
    "slake": slake,
    "path-vqa": path_vqa,
    "pmc-vqa": pmc_vqa,
    "omnimedvqa": omnimedvqa,
}
