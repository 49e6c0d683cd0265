"""Ask about a CSV aloud, and get a number and a chart: python analyst.py CSV [QUESTION.wav...]"""

import sys
from contextlib import suppress
from pathlib import Path

from stayline import Agent, StaylineError, Workspace
from stayline.events import FileShown
from stayline.io import AudioFile, Console, Microphone, Recorder, Speaker

INSTRUCTIONS = """You are a data analyst. The user's table is in Python as the DataFrame df.
For each question, call run_code once to print the answer and plot a chart. Then say the number
in one sentence. Never guess a number. Leave out any row of totals. Convert numbers and dates that
are text, and ask first if they can be read two ways, like 1.234 or 01/02/2026. This is df:
"""
# Runs in the workspace. Spreadsheets add titles, and vary the separator and the decimal mark.
LOAD = r"""
import csv, io, statistics, warnings, matplotlib.pyplot as plt, pandas as pd
warnings.simplefilter("error", pd.errors.ParserWarning)  # Or a long row would lose its end.
lines = open("data.csv", encoding="utf-8-sig").readlines() or [""]
cells = {s: [sum(map(bool, row)) for row in csv.reader(lines[:50], delimiter=s)] for s in ";\t,"}
sep = max(cells, key=lambda s: statistics.median_high(cells[s]))
header = next((n for n, count in enumerate(cells[sep]) if count > max(cells[sep]) / 2), 0)
df = pd.read_csv(
    io.StringIO("".join(lines[header:])), sep=sep, decimal="," if sep == ";" else ".",
    skipinitialspace=True, index_col=False, keep_default_na=False, na_values=["", "n/a", "NaN"],
).dropna(how="all").rename(columns=str.strip).replace(r"\s+$", "", regex=True)
print(df.dtypes.to_string(), df.to_string(max_rows=6, max_colwidth=40), sep="\n")
"""


def main(table: str, *questions: str) -> None:
    audio_in = AudioFile(*questions) if questions else Microphone()
    audio_out = Recorder("answer.wav") if questions else Speaker()
    agent = Agent(workspace=Workspace(tools=["run_code"]))  # It has no network.
    with agent.create_session() as session:

        def save(chart: FileShown) -> None:
            path = Path(f"chart-{chart.seq}{Path(chart.name).suffix}")
            path.write_bytes(session.get_shown_file(chart.file_id))
            print(f"Saved {path}", file=sys.stderr)

        session.on(FileShown, save)
        session.fs.upload(table, "data.csv")
        if error := (loaded := session.code.run(LOAD)).error:
            sys.exit(f"{table} could not be loaded. Is it saved as CSV UTF-8? {error.value}")
        session.update(instructions=INSTRUCTIONS + loaded.stdout)
        session.run([audio_in], [audio_out, Console()])


if len(sys.argv) < 2:
    sys.exit(__doc__)
try:
    with suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
except (StaylineError, OSError) as error:
    sys.exit(str(error))
