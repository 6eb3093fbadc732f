import subprocess
import sys

from evaluator.running import usage

# A thread that goes on living starts a shell, which starts a process in a session of its own.
PROGRAM = """
import subprocess, threading
command = ["sh", "-c", "setsid sh -c 'echo started; read line'; true"]
threading.Thread(target=subprocess.run, args=[command]).start()
"""


def test_what_is_measured_includes_the_descendants_of_every_thread():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **pipes) as process:
        assert process.stdout.readline() == b"started\n"
        listed = usage.listed_descendants(process.pid)
        assert len(listed) == 2 and set(listed) == set(usage.descendants(process.pid))
    assert usage.listed_descendants(process.pid) == []
