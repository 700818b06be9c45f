"""The files in config/."""

import re
import runpy

import yaml

from streamcot.settings.loading import keys, load
from streamcot.telemetry.catalogue import SECTIONS
from streamcot.telemetry.runbook import runbook
from tests.servers.prometheus import promtool
from tests.stored import ROOT, assert_stored

CONFIG = ROOT / "config"
GROUPS = yaml.safe_load((CONFIG / "prometheus/rules.yml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]
RULE_TESTS = ROOT / "tests/config/rules_test.yml"


def test_dashboard_is_up_to_date():
    assert_stored("config/grafana/dashboard.json", runpy.run_path(CONFIG / "grafana/dashboard.py")["render"]())


def test_runbook_is_up_to_date():
    head, mark, _ = (ROOT / "docs/runbook.md").read_text(encoding="utf-8").partition("runbook.toml. -->\n")
    lines = []
    for alert, entry in runbook().items():
        lines += ["", f"## {alert}", "", f"**{entry.severity.title()}.** {entry.when}", ""]
        lines += [f"- **Already done:** {entry.done}", f"- **Check:** {entry.check}"]
        lines += [f"  - `{cause}`: {check}" for cause, check in entry.causes.items()]
    assert_stored("docs/runbook.md", head + mark + "\n".join(lines) + "\n")


def test_rules_pass_their_unit_tests():
    promtool("check", "config", CONFIG / "prometheus/prometheus.yml")
    promtool("test", "rules", RULE_TESTS)


def test_every_alert_has_a_test_and_a_runbook_entry():
    entries = [(alert, entry.severity) for alert, entry in runbook().items()]
    assert entries == [(rule["alert"], rule["labels"]["severity"]) for rule in RULES]
    for rule in RULES:
        assert rule["annotations"].keys() == {"summary", "description", "runbook"}
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert f'alertname="{rule["alert"]}"' in RULE_TESTS.read_text()


def test_rules_and_runbook_name_real_metrics():
    known = {f"streamcot_{metric.name}" for metrics in SECTIONS.values() for metric in metrics}
    for name in ("config/prometheus/rules.yml", "docs/runbook.md"):
        assert set(re.findall(r"(?<!:)streamcot_\w+", (ROOT / name).read_text(encoding="utf-8"))) <= known


def test_example_settings_load_also_with_every_line_switched_on(tmp_path):
    assert load(CONFIG / "streamcot.yaml", {}).topic == "listings"
    path = tmp_path / "all.yaml"
    path.write_text(re.sub(r"(?m)^#(?=\s*[a-z_]+:)", "", (CONFIG / "streamcot.yaml").read_text()))
    settings = load(path, {"STREAMCOT_KAFKA__SASL__PASSWORD": "secret"})
    assert settings.kafka.sasl.username == "streamcot" and set(settings.views) == {"text", "image"}


def test_compose_keeps_to_loopback_and_names_what_exists():
    services = yaml.safe_load((CONFIG / "compose.yaml").read_text())["services"]
    assert load(None, services["streamcot"]["environment"]).topic in services["feed"]["command"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all((CONFIG / v.split(":")[0]).exists() for v in service.get("volumes", []) if v.startswith("."))
    assert f"EXPOSE {keys()['port',].default}" in (ROOT / "Dockerfile").read_text()
