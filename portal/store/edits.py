"""Reading and writing the values that organizers have set."""

from typing import Any

from sqlalchemy import delete
from sqlalchemy.orm import Session

from portal.store.tables import Edit


def edited(session: Session, key: str, default: Any = None) -> Any:
    return edit.value if (edit := session.get(Edit, key)) else default


def set_edit(session: Session, key: str, value: object) -> None:
    """None removes it."""
    if value is None:
        session.execute(delete(Edit).where(Edit.key == key))
    else:
        session.merge(Edit(key=key, value=value))
