"""What a command does while its Prefect server starts."""

from dynamictrf.cli.warm_up import warm_up
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.runs import run_status


def drawn(study):
    ws = study.ws
    pictures = [r.prompt.picture for r in probe_requests(ws) if r.prompt.picture]
    return sum(bool(ws.store.pictures.get(picture.identity)) for picture in pictures)


def test_the_probes_pictures_are_drawn_and_nothing_is_bought(study, provider):
    warm_up(study.set(probe={"trfs": ["set", "dot"]}).experiment, "probe", lambda: False)
    assert (drawn(study), provider.calls) == (4, [])


def test_a_server_that_is_up_does_not_wait_for_the_drawing(study):
    warm_up(study.set(probe={"trfs": ["dot"]}).experiment, "rebuild", lambda: True)
    assert drawn(study) == 0


def test_a_fault_is_left_for_the_flow_to_record(study, cli, prefect):
    warm_up(
        study.set(probe={"questions": {"file": "gone.jsonl"}}).experiment, "probe", lambda: False
    )
    assert cli("probe", study.file).status == 2
    assert run_status(study.ws.records)["last_run"]["outcome"] == "failed"
