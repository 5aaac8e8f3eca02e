"""Clean a corpus that arrives in daily files, and see why records were dropped. usage: near_duplicates.py [FILE]

FILE has a text on each line. By default the texts are the paragraphs of the docstrings in scikit-learn's source, which
repeat each other with small changes, as crawled pages do. The files are written to the folder `cleaned`.
"""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path


def docstring_paragraphs() -> list[str]:
    sources = sorted(Path(find_spec("sklearn").origin).parent.rglob("*.py"))
    docstrings = [text for path in sources for text in re.findall(r'"""(.*?)"""', path.read_text("utf-8"), re.DOTALL)]
    paragraphs = [paragraph.split() for text in docstrings for paragraph in text.split("\n\n")]
    return [" ".join(words) for words in paragraphs if len(words) >= 20]


texts = Path(sys.argv[1]).read_text("utf-8-sig").splitlines() if len(sys.argv) > 1 else docstring_paragraphs()
records = [json.dumps({"number": number, "body": text}) + "\n" for number, text in enumerate(texts)]
folder = Path("cleaned")
folder.mkdir(exist_ok=True)

# The state makes Tuesday's run drop what Monday's has kept. Running this script again gives the same files.
for day, lines in (("monday", records[: len(records) // 2]), ("tuesday", records[len(records) // 2 :])):
    (folder / f"{day}.jsonl").write_text("".join(lines))
    command = f"dedup {day}.jsonl --text body --id number --state seen.sdrml --json"
    command += f" --kept {day}-kept.jsonl --removed {day}-removed.jsonl --report {day}.html"
    summary = json.loads(subprocess.check_output([sys.executable, "-m", "sdrml", *command.split()], cwd=folder))
    print(f"{day}: removed {summary['removed'] / summary['records']:.1%} of {summary['records']:,} records")

removed = [json.loads(line) for line in (folder / "tuesday-removed.jsonl").read_text().splitlines()]
for record in sorted(removed, key=lambda record: record["similarity"])[:3]:
    print(f"\ndropped  {record['body'][:300]!r}")
    print(f"at {record['similarity']:.2f}  {texts[record['duplicate_of']][:300]!r}")
print(f"\nOpen {folder / 'monday.html'} to choose a threshold.")
