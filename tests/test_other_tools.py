"""`compare` and `history` on the files of other benchmark tools."""

import csv
import json
from pathlib import Path

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.cli import main
from pytest_gpuperf.commands.history.runs import read_all
from pytest_gpuperf.commands.saved import compare, sources
from pytest_gpuperf.judge.inputs import GateOptions
from pytest_gpuperf.model import Hardware, Run
from pytest_gpuperf.reports import outputs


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
        ("", "is empty"),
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


def google(*times, name="a", context=None, **fields):
    rows = [{"name": name, "run_type": "iteration", "real_time": t} | fields for t in times]
    return json.dumps({"context": context or {"num_cpus": 4}, "benchmarks": rows})


def rates(*each):
    return llama(1, avg_ts=sum(each) / len(each), samples_ts=each)


def nvbench(mean, spread):
    figures = {"sample_size": 16, "time/gpu/mean": mean, "time/gpu/stdev/relative": spread}
    summaries = [
        {"tag": f"nv/cold/{tag}", "data": [{"name": "value", "value": str(value)}]}
        for tag, value in figures.items()
    ]
    benchmark = {"name": "copy", "states": [{"summaries": summaries}]}
    return json.dumps({"devices": [{"id": 0, "name": "Card"}], "benchmarks": [benchmark]})


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    def gate(before, after, *options):
        Path("before.json").write_text(before)
        Path("after.json").write_text(after)
        status = main(["compare", "before.json", "after.json", "--fail", *options])
        return status, " ".join("".join(capsys.readouterr()).split())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CI", "true")
    return gate


@pytest.mark.parametrize(
    ("before", "after", "status", "said"),
    [
        (google(100), google(), 1, "no latency was checked"),
        (
            google(100),
            google(100, name="b"),
            1,
            "did not run: a. If that is intended, pass --allow",
        ),
        (google(100), google(100, context={"num_cpus": 8}), 1, "recorded on 4 CPUs"),
        (google(100), google(0, skipped=True), 1, "a was skipped"),
        (google(100), google(110), 1, "+10.0%, limit +5% (median, host clock), but the files"),
        (google(100), google(100, float("nan")), 1, "its time is nan"),
        (google(100), google(float("inf")), 1, "its time is inf"),
        (google(100), google(-1e9), 1, "its time is -1"),
        (google(100), google(None), 1, "its time is nan"),
        (google(100), google(0, 0), 1, "it measured no time"),
        (google(1, 9, repetition_index=0), google(1, 18, repetition_index=0), 1, "1 regressed"),
        (llama(1), llama(1) + llama(1, n_batch=8), 0, "2 pass, 2 new"),
        (llama(1), llama(2) + llama(2, n_batch=8), 1, "2 regressed"),
        (google(100), google("fast"), 2, "could not convert string to float: 'fast'"),
        (google(100), google("200"), 1, "+100.0% regressed"),
        (google(100), google(100, skipped=12, error_occurred=1), 0, "1 pass"),
        (google(100, 104, 115, 118), google(112, 113, 117), 0, "reads slower, but by no more"),
        (rates(100, 72, 71), rates(52, 51, 50), 1, "token/s"),
        (google(100, 101, 102, 4000), google(120, 121, 122), 1, "regressed"),
        (google(100, 300, 900), google(250, 700, 800), 1, "too noisy"),
        (rates(136, 139, 140, 138), rates(135, 121, 138, 117), 0, "2 pass"),
        (rates(136, 139, 140, 138), rates(126, 127, 128, 127), 1, "(-10.0 to -5.9) regressed"),
        (rates(100), rates(0), 1, "its rate is 0"),
        (rates(100), rates(float("inf")).replace("Infinity", "inf"), 1, "its rate is nan"),
        (llama(1), llama(1, n_gen="0", avg_ts="100", flash_attn=1.0), 0, "2 pass"),
        (llama(1, model_n_params=7), llama(1, model_n_params=13), 1, "incomparable"),
        (nvbench(1, 0.3), nvbench(1.2, 0.3), 0, "1 pass"),
        (nvbench(1, 0.01), nvbench(1.2, 0.01), 1, "regressed"),
        (nvbench(1, "inf"), nvbench("-nan", 0), 1, "its time is nan"),
    ],
    ids=lambda value: "file" if "{" in str(value) else None,
)
def test_a_gate_is_green_only_on_what_it_checked(gate, before, after, status, said):
    found, output = gate(before, after)
    assert (found, said in output) == (status, True), output


def test_outside_ci_only_other_hardware_may_go_unchecked(gate, monkeypatch):
    monkeypatch.delenv("CI")
    assert gate(google(100), google(100, name="b"))[0] == 1
    assert gate(google(100), google(900, context={"num_cpus": 8}))[0] == 0
    assert gate(google(100), google(900, context={"date": ""}))[0] == 1
    assert gate(google(100), llama(1, gpu_info="L4"))[0] == 1


def test_the_cards_of_one_file_stay_apart(verdicts):
    def file(factor):
        return llama(factor, gpu_info="T4", n_threads=1) + llama(1, gpu_info="L4", n_threads=1)

    found = verdicts(file(1), file(2))
    assert found == {"tiny pp512 on T4": "regressed", "tiny pp512 on L4": "pass"}


def test_a_file_in_utf_16_is_read(tmp_path):
    (tmp_path / "a").write_text(google(100), encoding="utf-16")
    assert [result.id for result in sources.read(tmp_path / "a", "a").run.results] == ["a"]


def test_only_a_strict_gate_fails_on_an_added_benchmark(gate):
    rows = [{"name": name, "real_time": 100} for name in "ab"]
    before, after = (json.dumps({"benchmarks": each}) for each in (rows[:1], rows))
    assert [gate(before, after, *options)[0] for options in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize(("threads", "verdict"), [(4, "incomparable"), (1, "regressed")])
def test_threads_are_timed_in_another_way_from_version_1_9(verdicts, threads, verdict):
    name, newer = f"a/threads:{threads}", {"num_cpus": 4, "library_version": "v1.9.1"}
    assert verdicts(google(1, name=name), google(4, name=name, context=newer)) == {name: verdict}


@pytest.mark.parametrize(
    ("kinds", "name"), [(("7B", "13B"), "m (7B)"), (("7B", "7B"), "a/q4/m (7B)")]
)
def test_models_of_one_file_name_stay_apart(verdicts, kinds, name):
    def file(rate):
        first = llama(1, model_filename="/home/a/q4/m.gguf", model_type=kinds[0], avg_ts=rate)
        return first + llama(1, model_filename="/home/b/q4/m.gguf", model_type=kinds[1])

    slower = [id for id, verdict in verdicts(file(100), file(50)).items() if verdict != "pass"]
    assert slower == [f"{name} pp512 n_threads={n}" for n in (4, 8)]


def test_a_failed_benchmark_has_no_value_in_a_spreadsheet(gate):
    failed = google(0, name="a/real_time", error_occurred=True)
    for _ in range(2):  # it replaces its own file
        assert gate(failed, failed, "--csv=out.csv")[0] == 1
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["value"] for row in rows] == ["", ""]


@pytest.mark.parametrize(
    "content",
    [
        f"loading the model\n{llama(1)}".encode(),
        json.dumps([json.loads(google(1))], indent=1).encode("utf-16"),
        b"2026-01-01\nname,iterations,real_time,cpu_time\n",
        b"| model | test |      t/s |\n| m | tg | 7.5 |\n",
        b"N,Triton,Torch\n256,1.5,2.5\n",
        b'<?xml version="1.0"?><BenchmarkResults><mean value="7"/></BenchmarkResults>',
    ],
    ids=["jsonl", "utf-16", "csv", "markdown", "any-csv", "xml"],
)
@pytest.mark.parametrize("kind", ["json", "html", "csv"])
def test_no_report_overwrites_measurements(tmp_path, content, kind):
    (tmp_path / "out.txt").write_bytes(content)
    with pytest.raises(GpuperfError, match="would overwrite"):
        outputs.check_targets({kind: tmp_path / "out.txt"})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "The job was stopped.",
        "<!-- marker -->\n### ✅ gpuperf: 1 pass",
        '<?xml version="1.0" encoding="utf-8"?><testsuites>',
        "<!DOCTYPE html>1",
    ],
)
def test_a_report_replaces_a_report_or_a_file_with_no_figure(tmp_path, text):
    (tmp_path / "out").write_text(text, encoding="utf-8")
    outputs.write(Run(hardware=Hardware(), results=[]), {"json": tmp_path / "out"})
    assert sources.read_run(tmp_path / "out").results == []
