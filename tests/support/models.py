"""Models on the stand-in Hub that are checked and never run."""

import json

from portal.submissions.intake import submit_repo

TAKES_MODELS = 'accepts = ["repo", "model"]\n'
STANDING = 'ranks = "models"\n'
CONFIG = {"architectures": ["LlavaForConditionalGeneration"], "vision_config": {}}


def model(weights="weights", **config):
    return {"config.json": json.dumps(CONFIG | config), "model.safetensors": weights}


def adapter(base):
    config = {"peft_type": "LORA", "base_model_name_or_path": base}
    return {"adapter_config.json": json.dumps(config), "adapter_model.safetensors": "weights"}


def scored_model(driver, actor, name, answer, *, weights="weights", **facts):
    driver.hub.push(name, model(weights), **facts)
    submission = submit_repo(driver.portal, actor, task=1, repo=name).submission
    driver.answer(lease := driver.queue.lease("runner"), answer)
    driver.answers[lease.job.commit] = answer
    return submission
