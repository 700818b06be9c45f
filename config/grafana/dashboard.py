"""The source of dashboard.json, which `make generated` writes.

A job may be one process, or scorers and a learner. So queries add up what each process does, and take the
largest of what only the learner knows.
"""

import json

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import TooltipDisplayMode
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DataSourceRef, VariableRefresh

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
JOB = '{job="$job"}'
SHARE = "percentunit"


def known(metric: str, by: str = "job") -> str:
    return f"max by ({by}) (streamcot_{metric}{JOB})"


def rate(metric: str, by: str = "job") -> str:
    return f"sum by ({by}) (rate(streamcot_{metric}{JOB}[$__rate_interval]))"


def latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('batch_latency_seconds_bucket', 'le')})"


def tile(title: str, description: str, unit: str, query: str) -> stat.Panel:
    panel = stat.Panel().title(title).description(description).datasource(SOURCE).unit(unit).span(4).height(4)
    plain = dashboard.FieldColor().mode("fixed").fixed_color("text")
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.color_scheme(plain).with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())


def graph(title: str, description: str, unit: str, queries: dict[str, str], width: int) -> timeseries.Panel:
    """`queries` are by legend."""
    panel = timeseries.Panel().title(title).description(description).datasource(SOURCE).unit(unit)
    for name, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(name).expr(query).legend_format(legend))
    panel.legend(common.VizLegendOptions().show_legend(True))
    return panel.tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI)).span(width).height(8)


# Those that came and went between two points of a graph are shown too.
ALARMS = f"({rate('alarms_raised_total', 'kind, view')} > bool 0) == 1 or {known('alarm', 'kind, view')}"

# fmt: off
ROWS = {
    "Is it working?": [
        tile("Processes up", "Processes that answer scrapes.", "none", f"sum(up{JOB})"),
        tile("Processes waiting", "For the broker, their partitions, the disk or the registry.", "none",
             f"sum(streamcot_waiting{JOB})"),
        tile("Alarms standing", "See what changed, below.", "none", f"sum({known('alarm', 'kind, view')})"),
        tile("Dead letters", "Messages that could not be used, in the time shown.", "short",
             f"round(sum(increase(streamcot_dead_letters_total{JOB}[$__range])))"),
        tile("Snapshot age", "What a crash would have to read again.", "s",
             f"time() - {known('snapshot_timestamp_seconds')}"),
        tile("Memory", "Of the largest process.", "bytes", f"max(process_resident_memory_bytes{JOB})"),
        graph("Messages", "Read each second, by what became of them.", "cps",
              {"{{outcome}}": rate("messages_total", "outcome")}, 6),
        graph("Consumer lag", "Messages not yet read.", "short",
              {"{{topic}}": f"sum by (topic) (streamcot_consumer_lag_messages{JOB})"}, 6),
        graph("Batch latency", "From reading a batch to sending its predictions.", "s",
              {"median": latency(0.5), "99th percentile": latency(0.99)}, 6),
        graph("Model version", "The two part when a scorer serves a stale model.", "none",
              {"latest": known("model_version"), "oldest served": f"min(streamcot_model_version{JOB})"}, 6),
    ],
    "Is it right?": [
        graph("Estimated accuracy", "Of the last 1,000 predictions, also while labels are late or absent.", SHARE,
              {"estimate": known("estimated_accuracy_ratio"),
               "{{bound}} bound": known("estimated_accuracy_bound_ratio", "bound")}, 12),
        graph("Accuracy on labels", "Balanced accuracy gives a rare class the weight of a common one.", SHARE,
              {"accuracy": known("accuracy_ratio"), "balanced": known("balanced_accuracy_ratio")}, 12),
        graph("Lowest recall", "The five classes that are missed most.", SHARE,
              {"{{class}}": f"bottomk(5, {known('recall_ratio', 'class')})"}, 6),
        graph("Lowest precision", "The five classes that are most often predicted wrongly.", SHARE,
              {"{{class}}": f"bottomk(5, {known('precision_ratio', 'class')})"}, 6),
        graph("Labels", "Read each second, and what became of them.", "cps",
              {"read": rate("labels_total"), "learned": rate("labels_learned_total"),
               "by default": rate("labels_defaulted_total"),
               "not joined: {{reason}}": rate("labels_unjoined_total", "reason")}, 6),
        graph("Queries", "Records put up for labelling each second.", "cps",
              {"{{reason}}": rate("queries_total", "reason")}, 6),
    ],
    "What changed?": [
        graph("Alarms", "1 while an alarm stands, a view is benched or the labels are skewed.", "none",
              {"{{kind}} {{view}}": ALARMS, "benched {{view}}": known("view_benched", "view"),
               "skewed labels": known("labels_skewed")}, 12),
        graph("Input drift", "How far each view's inputs have moved, where 1 raises the alarm.", "none",
              {"{{view}}": known("view_drift", "view")}, 6),
        graph("Views' weights", "In the latest predictions: 1 in full, 0 while benched.", SHARE,
              {"{{view}}": known("view_weight_ratio", "view")}, 6),
        graph("Disagreement", "How often each view differs from its peers.", SHARE,
              {"{{view}}": known("view_disagreement_ratio", "view")}, 6),
        graph("Views present", "The share of records that have each view.", SHARE,
              {"{{view}}": known("view_present_ratio", "view")}, 6),
        graph("Class mix", "The estimated shares of the ten commonest classes.", SHARE,
              {"{{class}}": f"topk(10, {known('class_prior_ratio', 'class')})"}, 6),
        graph("Classes served", "Predictions each second, of the ten commonest classes.", "cps",
              {"{{class}}": f"topk(10, {rate('served_total', 'class')})"}, 6),
    ],
    "Is co-training helping?": [
        graph("Accuracy beside the twin's", "The twin learns from the same labels, and no unlabelled record.", SHARE,
              {"served": known("accuracy_ratio"), "labels-only twin": known("twin_accuracy_ratio")}, 12),
        graph("Weights in the ensemble", "Each method's share of the served model.", SHARE,
              {"{{learner}}": known("referee_weight_ratio", "learner")}, 12),
        graph("Pseudo-labels", "Taught to each view each second.", "cps",
              {"{{view}}": rate("pseudo_labels_total", "view")}, 6),
        graph("Their precision", "Measured on labels not yet learned.", SHARE,
              {"{{view}}": known("pseudo_label_precision_ratio", "view")}, 6),
        graph("Variance of the risk estimate", "Unlabelled records should put the rewritten one lower.", "sci",
              {"{{estimator}}": known("risk_variance", "estimator")}, 6),
        graph("Γ", "Unlabelled share × agreement × independence. An index, not a guarantee.", "none",
              {"Γ": known("gamma"), "independence": known("independence_ratio")}, 6),
    ],
}
# fmt: on


def render() -> str:
    jobs = dashboard.QueryVariable("job").datasource(SOURCE).query("label_values(streamcot_records_total, job)")
    alarms = dashboard.AnnotationQuery().name("Alarms").datasource(SOURCE).icon_color("red")
    board = (
        dashboard.Dashboard("streamcot")
        .uid("streamcot")
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(jobs.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED))
        .annotation(alarms.expr(f"({ALARMS}) == 1"))
    )
    for row, (title, panels) in enumerate(ROWS.items(), 1):
        board.with_row(dashboard.Row(title).id(100 * row))
        for number, panel in enumerate(panels, 1):
            board.with_panel(panel.id(100 * row + number))
    plain = json.loads(JSONEncoder().encode(board.build()))
    plain["annotations"]["list"][0]["titleFormat"] = "{{kind}} {{view}}"  # The builder has no method for it.
    return json.dumps(plain, sort_keys=True, indent=1) + "\n"
