"""The example configuration, and the page of settings, against the settings themselves."""

import re
import tomllib
from typing import Annotated, get_args

from pydantic import TypeAdapter

from framework.cli.configuration import load, setting_models, setting_names
from framework.settings import ServiceSettings
from tests.fixtures.server import ROOT

EXAMPLE = ROOT / "examples/offerpack.toml"


def documented():
    """Each setting's name and its default. In a row, `.mem` is a sibling of the first name."""
    page = (ROOT / "docs/settings.md").read_text()
    for names, default in re.findall(r"^\| `([\w.`, ]+)` \| `?(.+?)`? \|", page, re.MULTILINE):
        first, *siblings = names.split("`, `")
        for name in (first, *(first.rpartition(".")[0] + each for each in siblings)):
            yield name, default


def field_of(name):
    first, *rest = name.replace(".NAME", "").split(".")
    field = next(m.model_fields[first] for m in setting_models() if first in m.model_fields)
    for step in rest:
        kinds = (field.annotation, *get_args(field.annotation))
        field = next(kind for kind in kinds if hasattr(kind, "model_fields")).model_fields[step]
    return field


def test_the_page_names_every_setting_once():
    names = [name for model in setting_models() for name in setting_names(model)]
    assert sorted(name for name, _ in documented()) == sorted(
        name for name in names if not name.startswith("pools.")
    )


def test_the_page_gives_the_true_defaults():
    for name, written in documented():
        field = field_of(name)
        if field.is_required():
            assert written == "required", name
            continue
        value = None if written == "none" else tomllib.loads(f"value = {written}")["value"]
        read = TypeAdapter(Annotated[field.annotation, None, *field.metadata]).validate_python
        assert read(value) == field.get_default(call_default_factory=True), name


def test_the_example_loads():
    engine, service = load(EXAMPLE, [], ServiceSettings)
    share = engine.for_pool("gpu").shares["default"]
    assert (share.mem, share.gpus, service.store.keep_finished) == (128 * 1024, 8, 14 * 86400)


def test_the_example_loads_with_its_commented_settings_too(tmp_path):
    path = tmp_path / "offerpack.toml"
    path.write_text(re.sub(r"(?m)^# (?=\w+ = |\[)", "", EXAMPLE.read_text()))
    engine, service = load(path, [], ServiceSettings)
    assert (len(engine.extenders), service.mesos.principal) == (1, "offerpack")
