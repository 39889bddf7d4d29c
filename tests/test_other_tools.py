"""`compare` and `history` on the files of other benchmark tools."""

import json

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.commands.history.runs import read_all
from pytest_gpuperf.commands.saved import compare, sources
from pytest_gpuperf.judge.inputs import GateOptions


def early_google(factor):
    rows = [("BM_mean", 5), ("BM_a", 2), ("BM_a", 2), ("BM_a_mean", 2), ("BM_a_stddev", 0)]
    rows = [{"name": name, "real_time": ms * factor, "time_unit": "ms"} for name, ms in rows]
    text = json.dumps({"context": {}, "benchmarks": [*rows, {"name": "BM_BigO", "x": "NAN"}]})
    return text.replace('"NAN"', "-nan")


def early_nvbench(factor):
    mean = {"Average GPU Time (Cold)": {"value": {"type": "float64", "value": str(2e-3 * factor)}}}
    state = {"device": 0, "axis_values": {"T": {"value": "F32"}}, "summaries": mean}
    benchmark = {"name": "copy", "states": {"Device=0 T=F32": state}}
    return json.dumps({"devices": [{"id": 0, "name": "Card"}], "benchmarks": [benchmark]})


def llama(factor, **settings):
    usual = {"build_commit": f"abc{factor}", "model_filename": "/m/tiny.gguf", "avg_ns": 1}
    usual |= {"n_prompt": 512, "n_gen": 0, "avg_ts": 100 / factor, "flash_attn": factor == 1 or 1}
    return "".join(json.dumps(usual | {"n_threads": n} | settings) + "\n" for n in (4, 8))


@pytest.fixture
def verdicts(tmp_path):
    def verdicts(*texts):
        for name, text in zip("ab", texts, strict=True):
            (tmp_path / name).write_text(text)
        old, new = (sources.read(tmp_path / name, name) for name in "ab")
        return {r.id: r.verdict for r in compare.judge(new, old, GateOptions("compare")).results}

    return verdicts


@pytest.mark.parametrize(
    ("file", "names"),
    [
        (early_google, ["BM_mean", "BM_a"]),
        (early_nvbench, ["copy T=F32"]),
        (llama, ["tiny pp512 n_threads=4", "tiny pp512 n_threads=8"]),
    ],
)
def test_two_files_of_a_tool_are_judged(verdicts, file, names):
    assert verdicts(file(1), file(1)) == dict.fromkeys(names, "pass")
    assert verdicts(file(1), file(2)) == dict.fromkeys(names, "regressed")


def test_other_settings_are_another_job(verdicts):
    assert set(verdicts(llama(1, n_batch=8), llama(2, n_batch=1)).values()) == {"incomparable"}


def test_a_failed_benchmark_fails(verdicts):
    row = {"name": "BM_a", "error_occurred": True, "error_message": "no device", "real_time": 0}
    failed = json.dumps({"context": {}, "benchmarks": [row]})
    assert verdicts(early_google(1), failed) == {"BM_a": "failed"}


def test_a_file_that_was_appended_to_is_several_runs(tmp_path):
    (tmp_path / "all.jsonl").write_text(llama(1) + llama(2))
    assert [run.commit for run in read_all([tmp_path])[0]] == ["abc1", "abc2"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"request_throughput": 1}\n{"request_throughput": 2}\n', "a file of vLLM"),
        ('{"a": 1}\n{"a": 2}\n', "JSON of another kind"),
        ("name,iterations\nBM_a,1\n", "is no JSON"),
        (early_google(1)[:-9], "not complete JSON"),
        ('{"benchmarks": [{"x": 1}]}', "not as pytest-benchmark does"),
        ('{"format": 3, "results": [', "restore it"),
    ],
)
def test_only_a_file_of_ours_is_called_damaged(tmp_path, text, said):
    (tmp_path / "file").write_text(text)
    with pytest.raises(GpuperfError, match=said):
        sources.read(tmp_path / "file", "file")
