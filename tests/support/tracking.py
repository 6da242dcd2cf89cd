"""Read what MLflow holds of a trial."""

import pytest


def logged(client, run):
    """Return the results in a run's table, once its metrics are known to agree with them."""
    table = client.load_table(run.info.experiment_id, "metrics.json", [run.info.run_id])
    results = dict(zip(table["metric"], table["value"], strict=True))
    charted = {k: v for k, v in run.data.metrics.items() if k in results}
    assert "test.macro_f1" in charted
    assert charted == pytest.approx({name: results[name] for name in charted})
    return results
