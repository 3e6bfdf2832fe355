"""Runs the `gateway` command in real processes, forked from one that has done the slow imports once."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.preloaded"])


def _main(arguments, streams, cwd, env):
    os.setsid()
    os.chdir(cwd)
    os.environ.update(env)
    for number, (name, path) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
        setattr(sys, name, os.fdopen(number, "w" if number else "r", buffering=1, closefd=False))
    sys.argv = ["gateway", *arguments]
    from gateway.cli.main import main

    main()


class Started:
    """The leader of a new process group."""

    def __init__(self, *arguments, stdin=os.devnull, stdout=os.devnull, stderr=os.devnull, cwd=".", env=()):
        given = list(map(str, arguments)), (stdin, stdout, stderr), cwd, dict(env)
        self._process = _forks.Process(target=_main, args=given)
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=60):
        self._process.join(seconds)
        if self.poll() is None:
            self.kill()
            raise TimeoutError(f"it was still running after {seconds} s")
        return self.poll()


def command(*arguments, text=False, input="", **options):
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in "012")
        stdin.write_text(input)
        code = Started(*arguments, stdin=stdin, stdout=stdout, stderr=stderr, **options).wait()
        return CompletedProcess(
            arguments, code, *(each.read_text() if text else each.read_bytes() for each in (stdout, stderr))
        )
