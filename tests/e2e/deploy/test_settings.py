"""Flags, variables and the config file, read back through --show-settings."""

import os
import platform
import re
import resource
import subprocess
from pathlib import Path

import pytest

from support import SOURCE_ROOT
from support.daemon import BUILD_DIR, run_inferd


def shown(*args, env=None):
    result = run_inferd("--show-settings", *args, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    settings = {}
    for line in result.stdout.splitlines():
        key, value = line.split(" = ", 1)
        settings[key] = f"{settings[key]}|{value}" if key in settings else value
    return settings


def refusal(*args, env=None):
    result = run_inferd("--show-settings", *args, env=env)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "inferd.conf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def test_help_and_version():
    assert re.search(r"--max-message-size SIZE\n.*Default: 1GiB", run_inferd("--help").stdout)
    assert run_inferd("--version", env={"INFERD_THREADS": "x"}).stdout.startswith("inferd 0.")


def test_a_flag_overrides_a_variable_which_overrides_the_file(config):
    path = config(
        "max-streams = 1\nmax-layers = 1\nmax-nesting = 1\nallow-remote-admin = yes\n"
        "allow-host = a\nallow-host = b\nallow-origin = a\nmodel-repository = a\n"
    )
    env = {
        "INFERD_CONFIG": str(path),
        "INFERD_MAX_STREAMS": "2",
        "INFERD_MAX_LAYERS": "2",
        "INFERD_MAX_NESTING": "",
        "INFERD_ALLOW_ORIGIN": "c, d",
        "INFERD_MODEL_REPOSITORY": "c",
    }
    flags = ["--max-streams=3", "--model-repository", "e,f", "--model-repository=g"]
    settings = shown(*flags, "--allow-remote-admin=false", env=env)
    assert [settings[f"max-{key}"] for key in ("streams", "layers", "nesting")] == ["3", "2", "1"]
    assert settings["allow-host"] == "a|b"
    assert settings["allow-origin"] == "c|d"
    assert settings["model-repository"] == "e,f|g"
    assert settings["allow-remote-admin"] == "false"


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("max-memory", {"4096": "4KiB", "1.5g": "1536MiB", "2Gi": "2GiB", "1 MB": "1000000B"}),
        ("idle-timeout", {"90": "90s", ".25": "250ms", "120s": "2m", "1.5h": "90m", "0": "0"}),
    ],
)
def test_units(key, values):
    assert {text: shown(f"--{key}", text)[key] for text in values} == values


@pytest.mark.parametrize(
    ("args", "phrase"),
    [
        (["--thread", "2"], 'unknown option "--thread"; did you mean --threads?'),
        (["--model_name=x"], "did you mean --model-name?"),
        (["--grpc-port=9000"], "did you mean --listen?"),
        (["--frobnicate"], 'unknown option "--frobnicate" (see'),
        (["model.onnx"], '"model.onnx"; name models with --model-repository'),
        (["--threads"], "needs a value"),
        (["--state-dir", "--threads", "2"], "--state-dir needs a value"),
        (["--state-dir="], "--state-dir needs a value"),
        (["--threads=0"], "--threads 0: expected at least 1"),
        (["--threads", "2x"], "--threads 2x"),
        (["--threads", "1.5"], "a whole number"),
        (["--max-memory=-1"], "expected a size"),
        (["--max-memory=1,5G"], "expected a size"),
        (["--max-memory=0x10"], "expected a size"),
        (["--max-memory=99999999999999999999"], "expected at most"),
        (["--drain-delay=5 weeks"], "expected a duration"),
        (["--log-level=loud"], "one of error, warning, info, debug"),
        (["--allow-remote-admin=maybe"], "true or false"),
        (["--help=yes"], "takes no value"),
        (["--listen", "8001"], "HOST:PORT"),
        (["--listen", "unix:" + "p" * 200], "not 200"),
        (["--model-name", "../up"], "--model-name"),
        (["--load-model=a"], "needs --model-control-mode explicit"),
        (["--config=."], "Is a directory"),
        (["--config=absent.conf"], "absent.conf: No such file"),
    ],
)
def test_a_wrong_flag_is_named(args, phrase):
    assert phrase in refusal(*args)


def test_a_wrong_variable_is_named_even_where_a_flag_overrides_it():
    assert "INFERD_THREADS=many: expected" in refusal("--threads=1", env={"INFERD_THREADS": "many"})


def test_only_near_misses_among_other_variables_are_mentioned():
    others = ["PORT", "PORT_8000_TCP", "SERVICE_HOST", "SERVER", "TOKEN", "TOKEN_FILE", "VERSION"]
    others += ["CLIENT_TLS_CA", "CLIENT_TLS_CERT", "BUILD_DIR", "BENCH_MODELS"]
    assert shown(env={f"INFERD_{name}": "x" for name in others}) == shown()
    result = run_inferd("--show-settings", env={"INFERD_THREAD": "2"})
    assert result.returncode == 0
    assert "INFERD_THREAD is not a setting; did you mean INFERD_THREADS?" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        "threads = 3\nmodel-repository = /é#1",
        "\ufeffthreads=3\r\n\r\nmodel-repository=/é#1\r\n",
        "\ufeff# a comment\nthreads = 3\n\t model-repository = /é#1 \n",
        "threads = 3 # three\nmodel-repository = /é#1 ; models\n",
        "threads: '3'\nmodel-repository = \"/é#1\" # quoted\n",
        f"# {'long ' * 99}\nthreads = 3\nmodel-repository = /é#1\n",
    ],
    ids=["plain", "Windows", "indented", "comments", "quotes", "long comment"],
)
def test_files_as_people_write_them(config, content):
    settings = shown("--config", config(content))
    assert (settings["threads"], settings["model-repository"]) == ("3", '"/é#1"')


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("\n#\nthreds = 2\n", ':3: unknown setting "threds"; did you mean threads?'),
        ("max_memory = 1G\n", "did you mean max-memory?"),
        ("\nthreads = lots\n", ":2: threads = lots: expected a whole number"),
        ("\nallow-remote-admin\nthreads = lots\n", ":2: expected KEY = VALUE"),
        ("threads = 1\nthreads = 2\n", ":2: threads is set on an earlier line too"),
        ("state-dir =\n", ":1: state-dir needs a value"),
        ('state-dir = "/a #b"\n', ":1: state-dir: the value does not end with its quote"),
        ("state-dir =\u00a0/a\n", ":1: the line has a no-break space"),
        ("config = other\n", ":1: config cannot be set in a config file"),
        ("[server]\n", ":1: this file has no sections"),
        (f"state-dir = /{'x' * 300}\n", ":1: a setting's line may have up to"),
        ("x" * 9999, ":1: the line is too long"),
        ("# old Mac\rthreads = 2\r", ":1: lines must end with LF or CRLF"),
        ("threads = 2\n".encode("utf-16"), ":1: this is not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_wrong_line_is_named(config, content, phrase):
    assert phrase in refusal("--config", config(content))


def test_what_is_shown_reads_back_the_same(config):
    flags = ["--state-dir", "/a b#c ", "--listen=[::1]:0", "--drain-delay=1500ms"]
    assert shown("--config", config(run_inferd("--show-settings", *flags).stdout)) == shown(*flags)


def test_the_shipped_file_holds_the_defaults(config):
    shipped = SOURCE_ROOT / "deploy" / "inferd.conf"
    uncommented, count = re.subn(r"(?m)^#([a-z-]+ = )", r"\1", shipped.read_text())
    assert count > 20
    assert shown("--config", shipped) == shown("--config", config(uncommented)) == shown()


def test_the_generated_files_are_current(tmp_path):
    for folder in ("deploy/man", "docs"):
        (tmp_path / folder).mkdir(parents=True)
    subprocess.run([BUILD_DIR / "tests" / "daemon" / "settings_doc", tmp_path], check=True)
    for path in ("deploy/inferd.conf", "deploy/man/options.roff", "docs/settings.md"):
        stored, fresh = (SOURCE_ROOT / path).read_text(), (tmp_path / path).read_text()
        assert stored == fresh, "stale; run: ninja -C build settings-doc"


def test_isa_takes_a_list_and_refuses_a_wrong_name(start_daemon):
    lowest = "neon" if platform.machine() == "aarch64" else "avx2"
    assert "and portable kernels" in start_daemon("--isa", "portable").log()
    for names in (f"portable,{lowest}", f"{lowest},portable"):
        assert f"and {lowest} kernels" in start_daemon("--isa", names).log()

    refusal = run_inferd("--isa", f"{lowest},mmx")
    assert refusal.returncode != 0
    assert (
        f'"mmx" is not an instruction set of this build, which has: portable, {lowest}'
        in refusal.stderr
    )


def test_one_cpu_gives_one_worker():
    """tests/daemon/test_machine.c has the cgroup's quota, which a test cannot set."""
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    assert "\nthreads = 1\n" in run_inferd("--show-settings", wrapper=one_cpu).stdout


def test_requests_get_at_most_half_of_the_memory():
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    count, unit = re.fullmatch(r"(\d+)([MGT])iB", shown()["max-memory"]).groups()
    assert 0 < int(count) << {"M": 20, "G": 30, "T": 40}[unit] <= physical // 2


def test_the_descriptor_limit_is_raised_and_a_shortfall_is_logged(start_daemon):
    hard = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 2000)
    daemon = start_daemon(wrapper=["prlimit", f"--nofile=100:{hard}"])
    limits = Path(f"/proc/{daemon.process.pid}/limits").read_text()
    assert re.search(rf"open files +{hard} +{hard}", limits)
    assert f"only {hard} files may be open, which is fewer than --max-connections" in daemon.log()
