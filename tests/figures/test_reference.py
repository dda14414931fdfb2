import pytest

from study import catalogue, files
from study.bench import records, summary

NOTEBOOKS = [each for each in records.find(files.REFERENCE) if each.slot[2] in catalogue.PRESETS]


@pytest.mark.parametrize("record", NOTEBOOKS, ids=lambda r: " ".join(r.slot))
def test_every_chart_and_finding_copes_with_one_record_alone(record):
    """A preset or a machine lacks some cases, and a new user starts with just one."""
    name, table = record.slot[1], summary.summarise(record)
    drawn = [chart(table) for chart in catalogue.room(name, "charts").CHARTS.values()]
    assert any(figure.axes for figure in drawn)
    findings = catalogue.room(name, "findings")
    assert findings.targets(table) and findings.claims(table)
