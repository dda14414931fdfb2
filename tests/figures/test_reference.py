import pytest

from study import catalogue, files
from study.bench import records, summary


@pytest.mark.parametrize("record", records.find(files.REFERENCE), ids=lambda r: " ".join(r.slot))
def test_every_chart_and_finding_copes_with_one_record_alone(record):
    """A preset or a machine lacks some cases, and a new user starts with just one."""
    name, table = record.slot[1], summary.summarise(record)
    drawn = [chart(table) for chart in catalogue.room(name, "charts").CHARTS.values()]
    assert any(figure.axes for figure in drawn)
    findings = catalogue.room(name, "findings")
    assert findings.targets(table) and findings.claims(table)
