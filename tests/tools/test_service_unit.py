import os
import pwd
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from edged.cli.install_service import command
from edged.core.errors import EdgedError
from edged.tools.service_unit import Service, render
from harness.needs import ROOT, program

SHIPPED = ROOT / "systemd/edged.service"
ME = pwd.getpwuid(os.getuid()).pw_name

# Add a setting only if systemd 249 has it: a newer systemd-analyze would not object.
KNOWN_TO_249 = """
    After CacheDirectory CapabilityBoundingSet Description DynamicUser Environment ExecReload
    ExecStart KillMode LimitCORE LimitNOFILE LoadCredential LockPersonality NoNewPrivileges
    OOMPolicy PrivateTmp ProtectControlGroups ProtectHome ProtectHostname ProtectKernelLogs
    ProtectKernelModules ProtectKernelTunables ProtectProc ProtectSystem Restart
    RestartPreventExitStatus RestartSec RestrictAddressFamilies RestrictNamespaces RestrictRealtime
    RuntimeDirectory RuntimeDirectoryMode RuntimeDirectoryPreserve
    RestrictSUIDSGID StartLimitIntervalSec StateDirectory StateDirectoryMode SupplementaryGroups
    SyslogIdentifier SystemCallArchitectures SystemCallErrorNumber SystemCallFilter TimeoutStopSec
    Type ExecStartPre ReadWritePaths UMask User WantedBy Wants WatchdogSec
"""


def settings(unit):
    return re.findall(r"(?m)^(\w+)=(.*)$", unit)


def analyze(*arguments, **variables):
    done = subprocess.run(
        [program("systemd-analyze"), *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **variables},
    )
    return done.returncode, done.stdout


def assert_sound(unit):
    assert analyze("verify", unit) == (0, "")
    code, report = analyze("security", "--offline=true", "--threshold=30", unit)
    assert code == 0, report


def install(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)))


@pytest.fixture
def unit(tmp_path):
    return tmp_path / "edged.service"


def test_the_shipped_unit_is_the_default_rendering():
    assert SHIPPED.read_text() == render(Service())


def test_the_shipped_unit_verifies_and_is_hardened():
    assert_sound(SHIPPED)


def test_the_unit_is_hardened_even_for_root(unit):
    unit.write_text(render(Service(user="root")))
    assert_sound(unit)


def test_nothing_hides_an_accelerator_or_needs_a_newer_systemd():
    used = settings(SHIPPED.read_text() + render(Service(user="me", credentials={"A": "/a"})))
    assert {name for name, _ in used} <= set(KNOWN_TO_249.split())
    assert not any("@resources" in value for _, value in used)
    assert {
        ("Type", "notify"),
        ("Restart", "always"),
        ("StartLimitIntervalSec", "0"),
        ("RestartPreventExitStatus", "78"),
        ("KillMode", "mixed"),
        ("OOMPolicy", "continue"),
        ("SupplementaryGroups", "video render"),
    } <= set(used)


def test_systemd_reads_awkward_paths_back_as_they_were(tmp_path, unit):
    python = tmp_path / "my 100% $HOME 前门" / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    config = '/etc/it\'s "%n" ${X} \\n ;/edged.yaml'
    service = Service((str(python),), config, credentials={"KEY": "/etc/50% of it"})
    unit.write_text(render(service))
    assert_sound(unit)
    _, dump = analyze("verify", unit, SYSTEMD_LOG_LEVEL="debug")
    line = next(line for line in dump.splitlines() if "Command Line:" in line and " run " in line)
    assert re.sub(r"\\(.)", r"\1", line).endswith(f'"{python}" run "{config}"')
    assert ("ExecReload", f'":{str(python).replace("%", "%%")}" reload') in settings(
        render(service)
    )


@pytest.mark.parametrize(
    "service",
    [
        Service(config="/etc/a\nUser=root"),
        Service(credentials={"A": "/etc/a\\"}),
        Service(program=("/home/o'neil/python",)),
    ],
)
def test_a_path_that_a_unit_cannot_hold_is_refused(service):
    with pytest.raises(EdgedError, match="systemd"):
        render(service)


def test_install_writes_a_unit_whose_command_runs(tmp_path, unit):
    (tmp_path / "secret").write_text("hunter2")
    config = tmp_path / "edged.yaml"
    config.write_text("# ${UNUSED}\na: ${BROKER}\nb: ${CAMERA}\n", "utf-16")
    result = install(
        config, "--output", tmp_path, "--user", ME, "--credential", f"BROKER={tmp_path}/secret"
    )
    assert result.exit_code == 0, result.output
    assert_sound(unit)
    written = dict(settings(unit.read_text()))
    assert written["LoadCredential"] == f"BROKER:{tmp_path}/secret"
    assert written["ExecStart"].endswith(f"run {config}")
    assert "systemctl enable --now edged.service" in result.output
    assert re.findall(r"--credential (\w+)", result.output) == ["CAMERA"]
    reload = subprocess.run(
        written["ExecReload"],
        shell=True,
        cwd="/",
        env={"STATE_DIRECTORY": str(tmp_path), "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert f"no daemon is running on {tmp_path}" in reload.stderr


def test_a_config_in_a_closed_home_is_run_by_its_owner(tmp_path):
    home = tmp_path / "home"
    home.mkdir(mode=0o750)
    result = install(home / "edged.yaml", "--output", "-")
    written = dict(settings(result.output))
    assert (written["User"], written["ProtectHome"]) == (ME, "read-only")
    assert "DynamicUser" not in written
    assert f"will run as {ME}" in result.output


def test_an_install_open_to_all_gets_a_made_up_user(monkeypatch):
    monkeypatch.setattr("sys.executable", "/usr/bin/env")
    monkeypatch.setattr("edged.__file__", "/usr/bin/env")
    result = install("/usr/share/absent.yaml", "--output", "-")
    assert ("DynamicUser", "yes") in settings(result.output)
    assert "absent.yaml does not exist yet" in result.output


def test_an_edited_unit_is_replaced_only_by_force(unit):
    assert install("/a.yaml", "--output", unit).exit_code == 0
    assert "systemctl restart" in install("/b.yaml", "--output", unit).output
    edited = unit.read_text().replace("RestartSec=3", "RestartSec=9")
    unit.write_text(edited)
    assert "has been edited" in str(install("/c.yaml", "--output", unit).exception)
    assert unit.read_text() == edited
    assert install("/c.yaml", "--output", unit, "--force").exit_code == 0
    assert "run /c.yaml" in unit.read_text()
    assert list(unit.parent.iterdir()) == [unit]


@pytest.mark.parametrize("typed", ["hunter2", "BROKER=hunter2", "a:b=hunter2"])
def test_a_secret_typed_in_place_of_its_file_is_refused_and_not_repeated(typed, unit):
    result = install("--output", unit, "--credential", typed)
    assert result.exit_code == 2
    assert "hunter2" not in result.output
    assert not unit.exists()


@pytest.mark.parametrize(
    ("text", "flags", "editable"),
    [
        *((text, [], True) for text in ("web:", "Web: on", "web: {port: 81}")),
        *((text, [], False) for text in ("# web:", "web: false", "web: Off", "web: null")),
        ("web:", ["--read-only"], False),
    ],
)
def test_the_config_is_writable_only_for_a_web_page(tmp_path, text, flags, editable):
    (tmp_path / "edged.yaml").write_text(f"{text}\ncameras: {{a: {{source: '${{UNSET}}'}}}}")
    written = dict(settings(install(tmp_path / "edged.yaml", "--output", "-", *flags).output))
    assert written.get("ReadWritePaths") == (f"-{tmp_path}" if editable else None)
    assert "ExecStartPre" not in written  # the folder is not edged's own


def test_a_folder_that_holds_edged_itself_is_never_writable(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    (config := tmp_path / "edged.yaml").write_text("web:")
    assert "ReadWritePaths" not in install(config, "--output", "-").output
    assert "holds edged itself" in str(install(config, "--output", "-", "--editable").exception)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
def test_a_link_among_the_secrets_hands_the_service_no_file_of_root_s(tmp_path):
    (folder := tmp_path / "edged.secrets").mkdir()
    (tmp_path / "private").touch()
    (folder / "NAME").symlink_to(tmp_path / "private")
    assert "LoadCredential=NAME:" in install(tmp_path / "edged.yaml", "--output", "-").output
    os.chown(folder, 61234, 61234)
    assert "is a link" in str(install(tmp_path / "edged.yaml", "--output", "-").exception)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
def test_the_unit_lets_a_made_up_account_replace_the_config_and_no_secret():
    account = 61234
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folder, state = root / "etc/edged", root / "state/edged"
        folder.mkdir(parents=True)
        state.mkdir(parents=True)
        root.chmod(0o755)
        os.chown(state, account, account)
        files = "edged.yaml", "edged.web-secrets", "broker.secret"
        for file in files:
            (folder / file).write_text("old")
        for key, line in settings(render(Service(config=str(folder / "edged.yaml")))):
            if key == "ExecStartPre":
                words = shlex.split(line.lstrip("-+:").replace("%S", str(state.parent)))
                subprocess.run(words, check=True)
        for file in files:
            replace = f"echo new > draft && mv -f draft {file}"
            subprocess.run(replace, shell=True, cwd=folder, user=account, group=account)
        assert [(folder / file).read_text() for file in files] == ["new\n", "new\n", "old"]
