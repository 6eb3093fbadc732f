"""A study as a clinician keeps it."""

import io
import zipfile

import numpy as np
from openpyxl import Workbook
from PIL import Image

QUESTIONS = ("Is there a polyp?", "Is there bleeding?")


def clinicians_files(folder, *, patients, name="study", first=1):
    """A workbook with notes, a title and merged cells, and two zip files. A patient has two images."""
    random, book = np.random.default_rng(first), Workbook()
    notes, sheet = book.active, book.create_sheet("Cases")
    notes.title = "Notes"
    for row in (["Column", "Meaning"], ["ID", "The patient"], ["Answer", "As agreed by two readers"]):
        notes.append(row)
    sheet.append(["Colonoscopy study", None, None, "Second reading"])
    sheet.merge_cells("A1:C1")
    sheet.append(["ID", "Image", "Question", "Answer"])
    zips = [folder / f"{name} {side}.zip" for side in ("left", "right")]
    for patient in range(first, first + patients):
        top = sheet.max_row + 1
        for side, path in zip(("left", "right"), zips, strict=True):
            image = f"{patient}-{side}.png"
            Image.fromarray(random.integers(0, 255, (24, 24), np.uint8)).save(pixels := io.BytesIO(), "PNG")
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(image, pixels.getvalue())
            for question in QUESTIONS:
                sheet.append([f"P{patient:03}", image, question, str(random.choice(["yes", "no"]))])
            sheet.merge_cells(f"B{sheet.max_row - 1}:B{sheet.max_row}")
        sheet.merge_cells(f"A{top}:A{sheet.max_row}")
    book.save(folder / f"{name}.xlsx")
    return folder / f"{name}.xlsx", zips
