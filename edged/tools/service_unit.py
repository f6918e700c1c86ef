"""The text of the systemd unit. systemd/edged.service is `render(Service())`."""

import hashlib
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from edged.config.variables import page_secrets_file
from edged.core.errors import EXIT_BAD_CONFIG, EdgedError

DEFAULT_CONFIG = "/etc/edged/edged.yaml"
DEVICE_GROUPS = ("video", "render")

_HEADER = "# From `edged install-service`. Make changes with `systemctl edit edged`. Checksum: "

_TEMPLATE = """
[Unit]
Description=edged: camera alarms over MQTT
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={start}
ExecReload={reload}
SyslogIdentifier=edged
Environment=PATH=/opt/edged/bin:/usr/local/bin:/usr/bin:/bin

# Restart for ever, unless the config or a model is bad.
Restart=always
RestartSec=3
RestartPreventExitStatus={bad_config}
WatchdogSec=60
TimeoutStopSec=30
# The supervisor stops its workers in order, and replaces one that the kernel kills.
KillMode=mixed
OOMPolicy=continue
LimitNOFILE=16384
# A core dump would hold passwords and pictures.
LimitCORE=0

{account}
SupplementaryGroups={groups}
StateDirectory=edged
StateDirectoryMode=0700
# What the disk would not take waits here for the next start.
RuntimeDirectory=edged
RuntimeDirectoryMode=0700
RuntimeDirectoryPreserve=yes
CacheDirectory=edged
# Libraries would otherwise write to a home, which is missing or read-only.
Environment=XDG_CACHE_HOME=%C/edged HF_HOME=%C/edged/huggingface CUDA_CACHE_PATH=%C/edged/cuda

# The config reads ${{NAME}} from a line like: LoadCredential=NAME:/etc/edged/name.secret
{credentials}{editing}
# Left off on purpose:
#   PrivateDevices, DeviceAllow, ProtectClock  hide the NPU, the GPU and V4L2 cameras
#   PrivateUsers                               unmaps the groups that own those devices
#   ProcSubset                                 hides /proc/meminfo and /proc/device-tree
#   MemoryDenyWriteExecute                     breaks vendors' inference runtimes
#   SystemCallFilter=~@resources               refuses priorities and CPU pinning
CapabilityBoundingSet=
LockPersonality=yes
NoNewPrivileges=yes
PrivateTmp=yes
ProtectControlGroups=yes
ProtectHome=read-only
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
ProtectSystem=strict
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service
SystemCallFilter=~@privileged
UMask=0077

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Service:
    program: tuple[str, ...] = ("/usr/bin/env", "edged")
    config: str = DEFAULT_CONFIG
    user: str | None = None
    """None has systemd make up an account."""
    groups: tuple[str, ...] = DEVICE_GROUPS
    credentials: dict[str, str] = field(default_factory=dict)
    """Absolute paths, by the name that the config uses."""
    editable: bool = True
    """Whether the web page may save to the config."""

    @property
    def has_own_folder(self) -> bool:
        """Only then may the unit change who can write in the config's folder."""
        return Path(self.config).parent.name == "edged"


def render(service: Service) -> str:
    body = _TEMPLATE.format(
        start=_command_line(*service.program, "run", service.config),
        reload=_command_line(*service.program, "reload"),
        bad_config=EXIT_BAD_CONFIG,
        account=(
            "DynamicUser=yes\nEnvironment=HOME=%S/edged"
            if service.user is None
            else f"User={_literal(service.user)}"
        ),
        groups=" ".join(service.groups),
        editing=_editing(service) if service.editable else "",
        credentials="".join(
            f"LoadCredential={name}:{_literal(path)}\n"
            for name, path in service.credentials.items()
        ),
    )
    return f"{_HEADER}{_checksum(body)}\n{body}"


def _editing(service: Service) -> str:
    parent = Path(service.config).parent
    folder = _word(str(parent))
    lines = ["", "# The web page saves the config by writing a new file beside it."]
    lines.append(f"ReadWritePaths={_word(f'-{parent}')}")
    if service.has_own_folder:
        # The account may be made up at each start, but it always owns the state directory.
        typed = str(page_secrets_file(Path(service.config)))
        like_state = "--no-dereference --reference=%S/edged/."
        lines += [
            "# The sticky bit keeps it from replacing any other file there, such as a secret.",
            f"ExecStartPre=-+:/bin/chmod +t {folder}",
            f"ExecStartPre=-+:/bin/chgrp {like_state} {folder}",
            f"ExecStartPre=-+:/bin/chmod g+rwx {folder}",
            f"ExecStartPre=-+:/bin/chown {like_state} {_word(service.config)}",
            f"ExecStartPre=-+:/bin/chown --quiet {like_state} {_word(typed)}",
        ]
    return "\n".join([*lines, ""])


def is_unedited(unit: str) -> bool:
    """Whether this text came from `render`, of any version, and has not been changed since."""
    header, _, body = unit.partition("\n")
    return header.endswith(f" {_checksum(body)}")


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def _command_line(executable: str, *arguments: str) -> str:
    if re.search(r"""["'\\]""", executable):
        raise EdgedError(
            f"systemd cannot run {executable}, for the quote or backslash in its path; "
            "install edged somewhere else"
        )
    if any("$" in word for word in (executable, *arguments)):
        executable = f":{executable}"  # turns off systemd's substitution of variables
    return " ".join(map(_word, (executable, *arguments)))


def _word(text: str) -> str:
    if re.fullmatch(r"[\w/.:+-]+", text, re.ASCII):
        return text
    return _literal('"' + re.sub(r'(["\\])', r"\\\1", text) + '"')


def _literal(text: str) -> str:
    if not text.isprintable() or text.endswith((" ", "\\")):
        raise EdgedError(f"{text!r} cannot be written in a systemd unit; choose a plainer name")
    return text.replace("%", "%%")


def own_command() -> list[str]:
    """How to call this install, for commands that edged tells people to run as root.

    The script if there is one: `python -m` also imports from the folder that it is run in.
    """
    script = Path(sys.executable).with_name("edged")
    return [str(script)] if script.is_file() else [sys.executable, "-m", "edged"]
