"""The Helm chart, rendered by Helm and judged by a real API server."""

import json
from base64 import b64decode

import pytest
import yaml

from stayline.config.settings import Config
from tests.deploy.accepted import DEPLOY, serve_options
from tests.deploy.kubernetes import api_server, run

CHART = DEPLOY / "helm" / "stayline"
CONFIG = '[server]\ndrain_timeout = 900.5\n[agents.default]\ngreeting = "¡Hola, {{name}}!"\n'
EVERYTHING = {
    "config": CONFIG,
    "app": "agents:app",
    "ingress": {"host": "voice.example.com", "className": "any", "tlsSecret": "voice"},
    "service": {"type": "LoadBalancer", "annotations": {"a": "1"}},
    "serviceAccountName": "voice",
    "env": [{"name": "TZ", "value": "UTC"}],
    "podAnnotations": {"a": "1"},
    "nodeSelector": {"pool": "voice"},
    "tolerations": [{"key": "voice", "operator": "Exists"}],
}
WORKSPACES = {"workspaces": {"enabled": True, "storageClass": "fast"}}


def helm(folder, values, *command, **options):
    given = json.dumps({"image": {"repository": "example.com/stayline"}} | values)
    return run(folder, "helm", *command, "voice", CHART, "--values=-", input=given, **options)


def rendered(folder, values):
    return {each["kind"]: each for each in yaml.safe_load_all(helm(folder, values, "template"))}


def a_pod_of(objects):
    """Pod Security refuses only pods, and here no controller makes any."""
    template = (objects.get("Deployment") or objects["StatefulSet"])["spec"]["template"]
    volumes = {"data": {"name": "data", "emptyDir": {}}}
    volumes |= {volume["name"]: volume for volume in template["spec"]["volumes"]}
    spec = template["spec"] | {"volumes": list(volumes.values())}
    metadata = template["metadata"] | {"name": "voice"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def apply(cluster, objects, *more, **options):
    strictly = ["--validate=strict", "--warnings-as-errors", "--filename=-"]
    text = yaml.safe_dump_all(objects)
    return run(cluster, "kubectl", "create", *strictly, *more, input=text, **options)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """It has a namespace named for each of two Pod Security levels."""
    with api_server(folder := tmp_path_factory.mktemp("kubernetes")):
        for level in ("restricted", "privileged"):
            metadata = {"name": level, "labels": {"pod-security.kubernetes.io/enforce": level}}
            apply(folder, [{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}])
        yield folder


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_a_restricted_namespace_admits_the_chart(cluster, values):
    objects = rendered(cluster, values)
    said = apply(
        cluster, [*objects.values(), a_pod_of(objects)], "-nrestricted", "--dry-run=server"
    )
    assert said.count("created") == 5 + bool(values)


def test_workspaces_keep_their_volumes_and_need_a_privileged_namespace(cluster):
    objects = rendered(cluster, WORKSPACES)
    (claim,) = objects["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert claim["metadata"]["name"] == "data" and claim["spec"]["storageClassName"] == "fast"
    pod = a_pod_of(objects)
    apply(cluster, [*objects.values(), pod], "-nprivileged", "--dry-run=server")
    assert "violates PodSecurity" in apply(cluster, [pod], "-nrestricted", succeeds=False)


def test_a_new_config_rolls_the_pods_with_none_unavailable(cluster):
    def install(values):
        helm(cluster, values, "upgrade", "--install", "-nprivileged")
        wanted = ["deployment/voice-stayline", "secret/voice-stayline-config"]
        found = json.loads(run(cluster, "kubectl", "get", *wanted, "-nprivileged", "-ojson"))
        return found["items"][0]["spec"], found["items"][1]["data"]["stayline.toml"]

    (before, _), (after, config) = install({}), install({"config": CONFIG})
    assert b64decode(config).decode() == CONFIG
    assert before["template"]["metadata"] != after["template"]["metadata"]
    assert after["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    for spec, drain_s in ((before, Config().server.drain_timeout), (after, 900.5)):
        pod = spec["template"]["spec"]
        _, pause_s = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
        assert 0 < pod["terminationGracePeriodSeconds"] - int(pause_s) - drain_s < 60


def test_the_config_file_is_only_in_a_secret(tmp_path):
    config = '[blobs]\nurl = "s3://b"\nsecret_access_key = "hunter2"\n[agents.a]\nrecord = true'
    objects = rendered(tmp_path, {"config": config})
    secret = objects.pop("Secret")
    assert b64decode(secret["data"]["stayline.toml"]).decode() == config
    assert "hunter2" not in str(objects) and secret["metadata"]["name"] in str(a_pod_of(objects))


def test_the_server_accepts_the_pods_command(tmp_path):
    (container,) = a_pod_of(rendered(tmp_path, EVERYTHING))["spec"]["containers"]
    variables = {variable["name"]: variable for variable in container["env"]}
    options = serve_options(container["args"], variables)
    assert options["port"] == container["ports"][0]["containerPort"]
    assert (options["workers"], options["app"]) == (2, "agents:app")
    assert variables["STAYLINE_ADVERTISE"]["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP"
    probes = [container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")]
    assert [probe["httpGet"]["path"] for probe in probes] == ["/healthz", "/healthz", "/readyz"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": {}}, "image.repository"),
        ({"replica": 3}, "replica"),
        ({"workers": 0}, "workers"),
        ({"config": "[server"}, "not valid TOML"),
        ({"config": "[agents.desk]\nrecord = true"}, "desk records"),
    ],
)
def test_bad_values_are_refused_by_name(tmp_path, values, named):
    assert named in helm(tmp_path, values, "template", succeeds=False)
