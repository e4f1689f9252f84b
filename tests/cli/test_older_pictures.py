from dynamictrf.stages.checks import check_run
from tests.support.study import Study


def test_a_new_experiment_is_told_how_to_reuse_replies_to_older_pictures(study, tmp_path, capsys):
    probe = {"trfs": ["neato", "set"], "k": 1}
    assert study.set(probe=probe | {"pictures_version": 1}).buy() == 8
    study.set(probe={"pictures_version": None})
    assert (study.ws.pins["pictures"], study.buy()) == (1, 0)

    newer = Study(study.provider, tmp_path, "newer").set(probe=probe)
    check_run(newer.ws, None, deployed=False)
    assert newer.ws.pins["pictures"] == 2
    assert "set pictures_version = 1 under [probe]" in capsys.readouterr().err
    assert newer.set(probe={"pictures_version": 1}).buy() == 0
