"""Follows a page of the docs as a reader would, in the working folder.

    python follow.py docs/tutorial.md

A block after "save this as `FILE`:" is saved, and any other block of sh or python is run.
"""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"(?:ave this as `(\S+)`:\s+)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUNNERS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}

for name, language, text in BLOCK.findall(Path(sys.argv[1]).read_text()):
    if name:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    elif language in RUNNERS:
        subprocess.run([*RUNNERS[language], text], check=True)
