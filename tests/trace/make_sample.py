"""Regenerate the sample of the current format: python tests/trace/make_sample.py

Once a format has been released, its sample must stay as it is.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from aiowhy.trace.index import find_entries
from aiowhy.trace.segments import body_of, unpack
from aiowhy_probe import format

HERE = Path(__file__).parent
SAMPLE = HERE / f"version-{format.VERSION}.aiowhy"

# Runs the program under a made-up name, and keeps the paths of this machine out of the sites.
_LAUNCHER = """
import asyncio, linecache, os, sys
from aiowhy_probe import writer

site_notes = writer.site_notes

def portable_site_notes(definitions):
    for definition, _ in definitions:
        if os.path.isabs(definition[1]) and not definition[1].startswith("/sample/"):
            definition[1] = "/library/" + "/".join(definition[1].split(os.sep)[-2:])
    return site_notes(definitions)

writer.site_notes = portable_site_notes
name, text = "/sample/app.py", sys.stdin.read()
linecache.cache[name] = (len(text), None, text.splitlines(True), name)
exec(compile(text, name, "exec"), {"__name__": "__main__"})
"""


def text_of(data):
    """All the JSON in a trace."""
    segments = [unpack(entry, body_of(data, entry)) for entry in find_entries(data, 0, len(data))]
    return json.dumps([(segment.notes, segment.values) for segment in segments])


def record_sample(path):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "aiowhy", "run", "-q", "-o", path, sys.executable, "-c", _LAUNCHER]
        program = (HERE / "sample_program.py").read_bytes()
        subprocess.run(command, cwd=folder, input=program, stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    record_sample(SAMPLE.absolute())
