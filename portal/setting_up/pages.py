"""Writing the challenge's own pages. They are part of its file, and show at once."""

import io
import re
from collections.abc import Sequence

import tomlkit
from PIL import Image

from evaluator.challenge.folder import PICTURE
from evaluator.challenge.rules import Page
from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.setting_up.folder import at_workbench, write_file
from portal.setting_up.rule_edits import read_document, save_text

MOST_PICTURE_BYTES = 8 << 20


def set_pages(portal: Portal, actor: Actor, pages: Sequence[Page]) -> None:
    with at_workbench(portal, actor):
        document = read_document(portal)
        document.pop("pages", None)
        if pages:
            document["pages"] = [
                {"title": page.title, "text": tomlkit.string(page.text, multiline=True)} for page in pages
            ]
        save_text(portal, tomlkit.dumps(document))
        with organizing(portal, actor, "pages edited", ", ".join(page.title for page in pages)):
            change = {"pages": list(pages)}
            portal.change_challenge(
                portal.challenge.with_config(portal.challenge.config.model_copy(update=change))
            )


def set_picture(portal: Portal, actor: Actor, name: str, content: bytes) -> str:
    """No content removes it. Returns its name."""
    with at_workbench(portal, actor):
        name = re.sub(r"[^\w.-]", "-", name, flags=re.ASCII).lstrip(".-")
        if not re.fullmatch(PICTURE, name):
            raise InputError(
                "A picture is a PNG, JPEG, GIF or WebP file, with a name of 100 characters at most."
            )
        try:
            if content:
                Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"]).verify()
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            raise InputError(f"{name} is not a picture that browsers show.") from None
        if content or name in portal.challenge.pictures():
            write_file(portal, f"pictures/{name}", content)
        with organizing(portal, actor, "picture added" if content else "picture removed", name):
            return name
