import tomllib

import pytest
from pydantic import ValidationError

from evaluator.challenge.config import Config
from portal.accounts.papers import Paper
from portal.settings import Settings


@pytest.mark.parametrize("model", [Config, Settings, Paper])
def test_nothing_that_people_type_is_refused_with_a_regular_expression(model):
    assert "'pattern'" not in repr(model.__pydantic_core_schema__)


def test_a_setting_of_the_wrong_form_is_told_the_right_one(challenge):
    document = tomllib.loads((challenge.folder / "challenge.toml").read_text())
    with pytest.raises(ValidationError, match=r"must be a version .* such as 3\.11, not 'three'"):
        Config.model_validate(document | {"python": "three"})
