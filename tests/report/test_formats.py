import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.program import FIXTURES, read_report

NASTY = """=1+1<script>document.title='run'</script>"|`*\x1b[2J<!--"""
AS_TEXT = NASTY.replace("\x1b", "?")
FORMATS = ("json", "csv", "markdown", "junit", "gbench", "html")
ALL_FORMATS = [word for name in FORMATS for word in (f"--{name}", f"out.{name}")]


def write_made_up_report(path, problems, name="ours", slowdown=1.0):
    """The fixture's results, repeated over lengths; the last one is a hang."""
    report = read_report(FIXTURES / "report-1.json")
    peer, ours, hang = report["results"]
    results = []
    for index in range(problems):
        for kernel, original, factor in (("cudnn", peer, 1.0), (name, ours, slowdown)):
            timing = original["timing"] | {
                "median_us": original["timing"]["median_us"] * factor,
                "samples_us": [us * factor for us in original["timing"]["samples_us"]] * 4,
            }
            problem = original["problem"] | {"sk": 128 * (index + 1), "sq": 1}
            results.append(
                original | {"id": f"sk{problem['sk']}.{kernel}", "kernel": kernel, "problem": problem, "timing": timing}
            )
    results.append(
        hang
        | {
            "id": f"hung.{name}",
            "kernel": name,
            "reason": name,
            "findings": [{"kind": "deadlock", "message": name, "file": name}],
        }
    )
    Path(path).write_text(json.dumps(report | {"results": results}))
    return results


def browse(path):
    """The page's elements, once a browser has run its scripts."""
    browser = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs chromium or google-chrome")
    )
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--enable-logging=stderr",
    ]
    run = subprocess.run(
        [browser, *flags, "--user-data-dir=profile", "--dump-dom", Path(path).resolve().as_uri()],
        capture_output=True,
        text=True,
        timeout=600,
        check=True,
    )
    assert "CONSOLE" not in run.stderr
    page = re.sub(r"(?s)<script.*?</script>", "", run.stdout)
    if "built without Chart.js" in page:
        pytest.skip("the build found no Chart.js")
    return page


@pytest.fixture
def nasty(bench):
    write_made_up_report("base.json", 3, NASTY)
    results = write_made_up_report("new.json", 3, NASTY, slowdown=1.2)
    run = bench("compare", "base.json", "new.json", *ALL_FORMATS, status=1)
    assert "\x1b" not in run.stdout + bench("report", "new.json", status=1).stderr
    return results


def test_json_and_google_benchmark_keep_names_and_times(nasty):
    assert [result["id"] for result in read_report("out.json")["results"]] == [result["id"] for result in nasty]
    entries = json.loads(Path("out.gbench").read_text())["benchmarks"]
    assert [(e["name"], e["real_time"], e["time_unit"]) for e in entries] == [
        (r["id"], r["timing"]["median_us"], "us") for r in nasty[:-1]
    ]


def test_csv_has_no_formula(nasty):
    with open("out.csv", newline="") as file:
        rows = list(csv.DictReader(file, strict=True))
    assert len(rows) == 7
    assert (rows[1]["kernel"], rows[1]["change"]) == ("'" + AS_TEXT, "slower")
    assert float(rows[1]["speedup_over_cudnn"]) == pytest.approx(
        nasty[0]["timing"]["median_us"] / nasty[1]["timing"]["median_us"]
    )


def test_junit_counts_failures_and_slowdowns(nasty):
    checks, gate = ElementTree.parse("out.junit").getroot()
    assert (checks.get("tests"), checks.get("failures"), gate.get("failures")) == ("7", "1", "4")
    assert checks[-1].get("classname") == AS_TEXT and f"deadlock: {AS_TEXT}" in checks[-1][0].text


def test_markdown_keeps_its_columns_and_has_no_markup(nasty):
    prose = [line for line in Path("out.markdown").read_text().splitlines() if not line.startswith("    ")]
    assert not any("<" in line for line in prose)
    table = [line for line in prose[prose.index("### Results") :] if line.startswith("|")]
    assert len(table) == 2 + 7 and len({len(re.findall(r"(?<!\\)\|", line)) for line in table}) == 1


def test_the_page_draws_every_chart_and_runs_no_name(nasty):
    page = browse("out.html")
    assert "<title>fmha-bench" in page and "=1+1&lt;script&gt;" in page
    captions = " ".join(re.findall(r"<figcaption>(.*?)<", page))
    assert all(chart in captions for chart in ("Change of each case", "sq 1", "Ratio to cuDNN", "Roofline", "Samples"))


def test_the_page_filters_and_sorts(bench):
    write_made_up_report("new.json", 12)
    bench("report", "new.json", "--html", "out.html", status=1)
    actions = """<script>
      window.setTimeout = (action) => action();
      const box = document.getElementById("filter");
      box.value = "SK1 ours";
      box.oninput();
      const title = [...document.querySelectorAll("th")].find((cell) => cell.textContent === "sk");
      title.click();
      title.click();
    </script>"""
    Path("used.html").write_text(Path("out.html").read_text().replace("</body>", actions + "</body>"))
    assert re.findall(r'<tr title="sk(\d+).ours"', browse("used.html")) == [
        "1536",
        "1408",
        "1280",
        "1152",
        "1024",
        "128",
    ]


def test_ten_thousand_results_take_seconds_and_the_page_shows_a_hundred(bench):
    write_made_up_report("base.json", 5000)
    write_made_up_report("new.json", 5000, slowdown=1.2)
    start = os.times().children_user
    assert "5000 slower" in bench("compare", "base.json", "new.json", *ALL_FORMATS, status=1).stdout
    assert bench.is_sanitized() or os.times().children_user - start < 30
    assert Path("out.markdown").stat().st_size < 65536
    assert "Show more (100 of 10001)" in browse("out.html")
