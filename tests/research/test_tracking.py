from qlib.workflow import R


def test_a_run_that_a_stock_model_starts_by_logging_is_named_marked_and_quiet(workflow, store, capfd):
    try:
        R.log_metrics(loss=1.0)  # as LGBModel.fit does; the working folder is in no git repository
        number = R.get_recorder().id
    finally:
        R.end_exp()

    run = store.get_run(number)
    assert (run.info.run_name, run.data.tags["simulated"]) == ("Experiment (SIMULATED)", "true")
    assert run.data.metrics == {"loss": 1.0}
    assert "git" not in capfd.readouterr().err
