from pathlib import Path

import pytest
import yaml
from kubernetes_validate import ValidationError, validate

from streamcot.settings.loading import load

FOLDER = Path(__file__).parents[2] / "config" / "kubernetes"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())
MANIFESTS = {
    manifest["kind"]: manifest
    for name in KUSTOMIZATION["resources"]
    for manifest in yaml.safe_load_all((FOLDER / name).read_text())
}


@pytest.mark.parametrize("kind", MANIFESTS)
def test_a_manifest_fits_its_schema(kind):
    assert validate(MANIFESTS[kind], "1.32", strict=True) == "1.32"


def test_the_schema_catches_a_misspelt_key():
    deployment = MANIFESTS["Deployment"]
    with pytest.raises(ValidationError):
        validate(deployment | {"spec": deployment["spec"] | {"replica": 2}}, "1.32", strict=True)


@pytest.mark.parametrize(("kind", "role"), [("Deployment", "scorer"), ("StatefulSet", "learner")])
def test_each_role_starts_with_the_shared_settings_and_is_scraped(kind, role):
    pod, [generated] = MANIFESTS[kind]["spec"]["template"], KUSTOMIZATION["configMapGenerator"]
    [container], [volume, _] = pod["spec"]["containers"], pod["spec"]["volumes"]
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    command, config, *flags = container["args"]
    assert command == "run" and volume["configMap"]["name"] == generated["name"]
    assert [Path(config)] == [mounts[volume["name"]] / name for name in generated["files"]]
    flags = {flag.removeprefix("--"): value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    settings = load(FOLDER / Path(config).name, {}, **flags)
    assert settings.role == role and container["ports"][0]["containerPort"] == settings.port
    assert (settings.state and settings.state.parent) == mounts.get("state")
    assert MANIFESTS["Service"]["spec"]["selector"].items() <= pod["metadata"]["labels"].items()


def test_a_learner_that_is_not_ready_is_replaced_by_a_mended_one():
    assert MANIFESTS["StatefulSet"]["spec"]["podManagementPolicy"] == "Parallel"
