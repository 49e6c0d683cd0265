"""A vendor's knowledge stays in its folder, and its adapters stay unloaded until they are used."""

import subprocess
import sys
from pathlib import Path

import pytest

import stayline
from stayline.engine.embed import load_config
from stayline.protocol.errors import InvalidRequest
from stayline.providers._registry.vendors import adapter_for, built_in

SOURCE = Path(stayline.__file__).parent


@pytest.mark.parametrize("name", ["cartesia", "elevenlabs"])
def test_a_vendor_is_named_only_by_its_folder_its_sdk_class_and_its_stand_in(name):
    naming = {
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if name in path.read_text().lower() and path.parent.name != name
    }
    assert naming == {
        *("sdk/_agent/vendors.py", "sdk/_public.py"),
        *(f"testing/_{name}.py", "testing/__init__.py"),
    }


def test_every_manifest_names_adapters_that_take_its_options():
    for name, vendor in built_in().items():
        for role, stage in vendor.stages.items():
            if stage.adapter:
                assert issubclass(stage.options, adapter_for(role, name).Options)


@pytest.mark.parametrize(
    "reading",
    [
        "from stayline.providers._registry.vendors import vendors; vendors()",
        "from stayline import Agent; assert 'numpy' not in sys.modules",
    ],
)
def test_reading_the_manifests_imports_no_adapter(reading):
    code = f"""if True:
        import sys
        {reading}
        print(*(name.split(".", 4)[4] for name in sys.modules
                if name.startswith("stayline.providers._vendors.") and name.count(".") > 3))
    """
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert set(loaded.split()) == {"manifest", "retired"}


@pytest.mark.parametrize(
    ("name", "hint"), [("cartesa", "Did you mean 'cartesia'"), ("local", "Choose from: anthropic")]
)
def test_settings_for_a_vendor_that_takes_none_are_refused_by_line(tmp_path, name, hint):
    (path := tmp_path / "c.toml").write_text(f'\n[vendors.{name}]\napi_key = "k"')
    with pytest.raises(InvalidRequest, match=f"line 2: vendors.{name}: unknown key. {hint}"):
        load_config(path)
