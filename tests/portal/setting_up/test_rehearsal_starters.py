import json

import nibabel
import numpy as np

from tests.support.servers import Served, last_run, submit, until
from tests.support.sources import from_preset, load


def test_a_dress_rehearsal_on_volumes_scores_the_starter_for_volumes(sandboxed, tmp_path):
    rows = [{"image_id": f"BDMAP_{number}", "question": "A lesion?", "answer": "No"} for number in range(4)]
    for number, row in enumerate(rows):
        folder = tmp_path / "ct" / row["image_id"]
        folder.mkdir(parents=True)
        volume = nibabel.Nifti1Image(np.full((2, 2, 2), number, np.int16), np.eye(4))
        volume.to_filename(folder / "ct.nii.gz")
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    challenge = from_preset(tmp_path / "c", "deeptumorvqa")
    load(challenge, tmp_path / "rows.json", "sample=1,public=3", task=2)
    with Served(["serve", challenge.folder, "--rehearsal"], tmp_path / "log") as server:
        team = server.client()
        team.post("/auth/try-out", data={"name": "try-out"})
        submission = submit(team, "try-out/starter-2", task=2)
        until(lambda: last_run(team, submission)["state"] in ("scored", "failed"), 180)
        run = last_run(team, submission)
        assert run["state"] == "scored", team.get(f"/api/v1/runs/{run['id']}/log").text
        assert "nibabel" in run["record"]["packages"]
