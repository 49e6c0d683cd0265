"""The Dockerfile, the Compose file and the systemd unit, as far as they go without being run."""

import json
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

from stayline.config.settings import Config
from stayline.engine.embed import load_config
from stayline.providers._registry.vendors import built_in
from tests.deploy.accepted import DEPLOY, ROOT, serve_options
from tests.deploy.kubernetes import run
from tests.programs import need

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def instruction(name):
    return re.findall(rf"(?m)^{name} (.*)", DOCKERFILE)


def test_the_image_runs_a_command_that_the_server_accepts():
    variables = dict(pair.split("=") for pair in instruction("ENV")[0].split())
    options = serve_options(json.loads(instruction("CMD")[0]), variables)
    assert json.loads(instruction("ENTRYPOINT")[0])[-1] == "stayline"
    assert instruction("EXPOSE") == [str(options["port"])]
    assert instruction("VOLUME") == [variables["STAYLINE_DATA"]]


def test_the_image_is_built_from_files_and_extras_that_exist():
    copies = [line.split()[:-1] for line in instruction("COPY") if "--from" not in line]
    copied = {name for names in copies for name in names}
    assert copied == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert all((ROOT / name).exists() for name in copied)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert set(re.search(r"EXTRAS=(.*)", DOCKERFILE)[1].split(",")) <= set(extras)


def test_compose_accepts_its_file_and_wants_its_secrets(tmp_path):
    (tmp_path / ".env").write_text("")
    command = ["docker-compose", "--env-file", tmp_path / ".env", "--file", DEPLOY / "compose.yaml"]
    assert "deploy/.env" in run(tmp_path, *command, "config", succeeds=False)

    (tmp_path / ".env").write_text("POSTGRES_PASSWORD=a\nSTAYLINE_SECRET=b\nSTAYLINE_API_KEY=c\n")
    services = json.loads(run(tmp_path, *command, "config", "--format=json"))["services"]
    proxy = (DEPLOY / "haproxy.cfg").read_text()
    for name in ("node-a", "node-b"):
        node, variables = services[name], services[name]["environment"]
        options = serve_options(node["command"], variables)
        assert f"server {name} {variables['STAYLINE_ADVERTISE']}:{options['port']}" in proxy
        assert {each.key_variable for each in built_in().values() if each.hosted} <= set(variables)
        assert Path(node["build"]["context"], node["build"]["dockerfile"]).exists()
        mounts = {volume["target"]: volume["source"] for volume in node["volumes"]}
        drain_s = load_config(mounts[variables["STAYLINE_CONFIG"]]).server.drain_timeout
        minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", node["stop_grace_period"]).groups()
        assert 60 * int(minutes) + int(seconds) > drain_s


def test_haproxy_accepts_its_file(tmp_path):
    haproxy = need("haproxy", "/usr/sbin/haproxy")
    assert "valid" in run(tmp_path, haproxy, "-c", "-V", "-dW", "-f", DEPLOY / "haproxy.cfg")


def test_systemd_accepts_the_unit(tmp_path):
    text = (DEPLOY / "stayline.service").read_text()
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", text))
    program, *arguments = shlex.split(unit["ExecStart"])
    options = serve_options(arguments, re.findall(r"(\w+)=", unit["Environment"]))
    assert options["workers"] > 1  # Or a reload would be a stop.
    assert int(unit["TimeoutStopSec"]) > Config().server.drain_timeout

    here = text.replace(program, sys.executable).replace("/bin/kill", shutil.which("true"))
    (path := tmp_path / "stayline.service").write_text(here)
    run(tmp_path, "systemd-analyze", "verify", "--recursive-errors=no", path)
