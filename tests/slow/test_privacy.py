"""Traces a local study's system calls, in a namespace with nothing but loopback and no protective variable set."""

import ipaddress
import os
import re

from helpers import cli, in_namespace, require, study_file, trials


def test_a_local_study_reaches_nobody_and_listens_on_loopback_only(tmp_path):
    require("strace", "ip")
    (home := tmp_path / "home").mkdir()
    bare = {"PATH": os.environ["PATH"], "HOME": str(home), "RAY_worker_niceness": "0"}  # or other tests starve it
    path, log = study_file(tmp_path, arms={"one": {}, "two": {"train.workers": 2, "train.seed": 1}}), tmp_path / "calls"
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,listen,sendto,sendmsg,sendmmsg",
        "-s0",
        "-yy",
    ]
    prefix = [*in_namespace("net", "ip link set lo up"), *trace, "-o", log]
    cli("study", path, "--out", tmp_path / "out", prefix=prefix, env=bare)
    assert sorted(trials(tmp_path / "out")["world_size"]) == [1, 2]

    def is_loopback(text):
        return ipaddress.ip_address(text.removeprefix("::ffff:")).is_loopback

    calls = log.read_text(errors="replace")
    reached = re.findall(r'(?:connect|send\w+)\(.*?port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)
    listening = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.*?)\]?:\d+\]>", calls)
    assert len(reached) > 10 and len(listening) > 5
    assert not {(host, port) for port, host in reached if not is_loopback(host) or port == "53"}
    assert not {host for host in listening if not is_loopback(host)}
    assert len(listening) == len(re.findall(r"listen\(\d+<(?!UNIX)", calls))
    assert [entry.name for entry in home.iterdir() if "ray" in entry.name] == []
