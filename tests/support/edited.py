"""Runs a program against the source as it would be after some edits, which are never written to the checkout."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOADER = """
import json, sys
from importlib.machinery import SourceFileLoader
from importlib.util import spec_from_loader

class Edited(SourceFileLoader):
    def get_code(self, name):
        return compile(SOURCES[name], self.path, "exec")

class Finder:
    def find_spec(name, *_):
        return spec_from_loader(name, Edited(name, name)) if name in SOURCES else None

SOURCES = json.load(sys.stdin)
sys.meta_path.insert(0, Finder)
"""


def run_edited(edits, program, folder):
    """`edits` are (path, old text, new text). A new file has no old text. Returns what the program printed."""
    sources = {}
    for path, old, new in edits:
        module = "unskew." + path.removesuffix(".py").replace("/", ".")
        source = sources.get(module) or ((ROOT / path).read_text() if old else "")
        assert source.count(old) == 1, f"{path} should hold this once: {old}"
        sources[module] = source.replace(old, new)
    command = [sys.executable, "-c", LOADER + program]
    done = subprocess.run(command, input=json.dumps(sources), cwd=folder, capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else done.stderr
