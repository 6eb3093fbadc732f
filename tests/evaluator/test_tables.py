import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from evaluator.errors import InputError
from evaluator.tables import read_table
from evaluator.tables.rows import Columns

COLUMNS = Columns({"image": "image file", "answer": "answer label"}, ["image", "answer"])
ROWS = [("007", "None"), ("b", "NA"), ("c", "pink; red, white"), ("d", "2")]
CLEAN = 'image,answer\n007,None\nb,NA\nc,"pink; red, white"\nd,2\n'


def read(path, columns=COLUMNS):
    return [(row.text("image"), row.text("answer")) for row in read_table(path, columns)]


def workbook(path, rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes").append(["nothing here"])
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n") + ",\n",
        "Results, final; version 2\n\n" + CLEAN,
        CLEAN.replace("image,answer", " FILE , Label ").replace("b,NA", " b , NA "),
        'Image;Answer;\n007;None;\nb;NA;\nc;"pink; red, white";\nd;2;\n',
        "image\tanswer\n007\tNone\nb\tNA\nc\tpink; red, white\nd\t2",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read(tmp_path / "t.csv") == ROWS


def test_every_kind_of_file_reads_alike_and_numbers_become_text(tmp_path):
    typed = [*ROWS[:3], ("d", 2)]
    records = [{"Image": image, "answer": answer} for image, answer in typed]
    (tmp_path / "t.json").write_text(json.dumps({"rows": records}), encoding="utf-8-sig")
    (tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    pq.write_table(pa.table(list(zip(*ROWS, strict=True)), names=["image", "answer"]), tmp_path / "t.parquet")
    workbook(tmp_path / "t.xlsx", [["Title"], [], ["Image", "Answer"], *typed])
    assert [read(path) for path in tmp_path.iterdir()] == [ROWS] * 4


def test_a_chosen_column_wins_over_one_with_the_usual_name(tmp_path):
    (tmp_path / "t.csv").write_text("image,Scan File,answer\nwrong,right,yes\n")
    assert read(tmp_path / "t.csv", Columns(COLUMNS.usual, COLUMNS.needed, {"image": "Scan File"})) == [
        ("right", "yes")
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"image,answer\na,pink, red\n", "t.csv, line 2: it has 3 values under 2"),
        ("t.csv", b'image,answer\na,yes\nb,"open\nc,no\n', "t.csv, line 3: a quoted value"),
        ("t.csv", b"image,reply\na,yes\n", "no column for answer .*'reply'"),
        ("t.csv", b"image,answer,Answer\na,yes,no\n", "two columns called 'answer'"),
        ("t.csv", "image,answer\na,caf\xe9\n".encode("latin-1"), "not UTF-8"),
        ("t.csv", b"\n", "t.csv is empty"),
        ("t.jsonl", b'{"image": "a", "answer": "b"}\n{"image": ', "t.jsonl, line 2, column"),
        ("t.json", b'[{"image": "a", "answer": {"b": 1}}]', "t.json, entry 1: the answer must be text"),
        ("t.xlsx", b"image,answer", "not an xlsx"),
        ("t.parquet", b"image,answer", "not a Parquet"),
    ],
)
def test_what_is_ambiguous_is_refused_with_file_line_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_merged_cell_stands_for_each_of_its_rows_and_a_heading_across_the_table_for_none(tmp_path):
    book = Workbook()
    rows = [
        ["image", "answer"],
        ["Stomach"],
        ["a", "yes"],
        [None, "no"],
        [],
        ["b"],
        [None, "two"],
        [None, "x"],
    ]
    for row in rows:
        book.active.append(row)
    book.active["B6"] = "one"
    for merged in ("A2:B2", "A3:A5", "A6:A7"):
        book.active.merge_cells(merged)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == [("a", "yes"), ("a", "no"), ("b", "one"), ("b", "two"), ("", "x")]


def test_a_cell_that_is_merged_across_columns_stands_in_each(tmp_path):
    book = Workbook()
    for row in (["image", "first reader", "answer"], ["a", "yes"]):
        book.active.append(row)
    book.active.merge_cells("B2:C2")
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == [("a", "yes")]


def test_notes_that_explain_the_columns_are_not_the_table(tmp_path):
    book = Workbook()
    for row in (["Column", "Meaning"], ["Image", "The file"], ["Answer", "What the doctor said"]):
        book.active.append(row)
    sheet = book.create_sheet("Data")
    for row in (["Our study", "2030"], ["Image", "Truth", "Age"], *([name, "yes", 50] for name in "abcd")):
        sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"sheet 'Data', has no column for answer.*'Truth'"):
        read(path)
    sheet["B2"] = "Answer"
    book.save(path)
    assert len(read(path, Columns(COLUMNS.usual, ["answer"]))) == 4
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="in the sheets 'Data' and 'Data Copy'"):
        read(path)


@pytest.mark.parametrize(
    ("header", "has_more_rows"),
    [
        (["ID", "Image", "Question", "Diagnosis"], True),
        (["id", "image", "question"], True),
        (["ID", "Image", "Age", "Sex"], False),
    ],
)
def test_a_sheet_with_most_of_the_tables_columns_is_not_taken_for_notes(tmp_path, header, has_more_rows):
    book = Workbook()
    book.active.title = "Site A"
    for row in (["ID", "Image", "Question", "Answer"], [1, "a", "Is it?", "yes"]):
        book.active.append(row)
    other = book.create_sheet("Other")
    for row in (["A title"], header, [2, "b", "c", "d"][: len(header)]):
        other.append(row)
    book.save(path := tmp_path / "t.xlsx")
    if has_more_rows:
        with pytest.raises(InputError, match="in the sheets 'Site A' and 'Other'"):
            read(path)
    else:
        assert len(read(path)) == 1


def test_an_answer_that_a_spreadsheet_made_a_date_is_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["image", "answer"], ["a", datetime.fromisoformat("2030-05-10")]])
    with pytest.raises(InputError, match=r"row 2: .*made a date"):
        read(path)
