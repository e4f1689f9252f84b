"""Dask pickles a shard's task together with its flow, and with every task that the flow names."""

import cloudpickle
import pytest

from dynamictrf.flows.evaluate import evaluate
from dynamictrf.flows.probe import probe
from dynamictrf.flows.rebuild import rebuild
from dynamictrf.tasks.shards import run_shard


@pytest.mark.parametrize("sent", [run_shard, probe, evaluate, rebuild], ids=lambda sent: sent.name)
def test_what_goes_to_a_cluster_can_be_pickled(sent):
    assert cloudpickle.loads(cloudpickle.dumps(sent)).name == sent.name
