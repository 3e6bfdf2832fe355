import subprocess
import sys


def test_the_large_stores_can_be_built_and_their_chain_verifies():
    command = [sys.executable, "-m", "tests.bench.run", "--parts=build,audit", "--receipts=200"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "| verify |" in done.stdout
