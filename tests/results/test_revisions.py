from runner.results.revisions import with_older_code, with_older_inputs
from runner.results.status import Status, add_command, read_commands


def test_an_input_that_is_changed_back_makes_its_first_job_current_again(tmp_path):
    for job, older in [("old", set()), ("new", {"old"}), ("old", {"new"})]:
        add_command(tmp_path, {"command": "same", "job_ids": [job, "other"], "slots": {job: "slot"}})
        assert with_older_inputs(read_commands(tmp_path)) == older


def test_only_what_the_jobs_did_not_choose_counts_as_other_code():
    jobs = [
        ({}, {}),
        ({"arch": "h100"}, {"arch": "before", "CUDA_X": "1"}),
        ({"arch": "a100"}, {"arch": "its own", "an input": "one"}),
        ({"arch": "h100", "env.CUDA_X": "2"}, {"arch": "after"}),
        ({"arch": "h100"}, {"arch": "after", "an input": "another"}),
    ]
    statuses = [
        Status(
            str(at), "w", "", 0, started_at=str(at), config=config, code=code and code | {"the runner": "1"}
        )
        for at, (config, code) in enumerate(jobs)
    ]
    found = {status.job_id: parts for status, parts in with_older_code(statuses)}
    assert found == {"0": {"the runner"}, "1": {"arch", "CUDA_X"}}
