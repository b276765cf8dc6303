"""Time `admit` on new candidates, with a library and logs that the process has already seen."""

from pathlib import Path
from statistics import median

from skillwinnow import Library, admit
from skillwinnow.runs import from_records

from .harness import format_milliseconds, open_workspace, print_table, time_call
from .simulators import RetrievalWorld

CANDIDATE_COUNT = 21  # The first is a warm-up.


def measure_admission(library, records, candidate_texts):
    for runs in from_records(records), from_records([]):
        # Each pass renames the candidates, so that no cache contains them.
        texts = [t.replace("\nname: ", f"\nname: new{len(runs)}-", 1) for t in candidate_texts]
        timings = [time_call(admit, library, text=text, runs=runs) for text in texts][1:]
        yield {
            "Skills": len(library),
            "Logged runs": len(runs),
            "Median, ms": format_milliseconds(median(t.wall_seconds for t in timings)),
            "Maximum, ms": format_milliseconds(max(t.wall_seconds for t in timings)),
            "Median CPU, ms": format_milliseconds(median(t.cpu_seconds for t in timings)),
        }


def measure_simulated_library(workspace, skill_count, run_count):
    world = RetrievalWorld(skills=skill_count)
    library = Library.open(world.write_cached(workspace, 0) / "skills")
    records = list(world.generate_logs(run_count))
    type_count = min(10, len(world.types) - 1)
    indexes = [world.add_skill("inert", n % type_count) for n in range(CANDIDATE_COUNT)]
    texts = [world.render_skill(world.skills[index]) for index in indexes]
    return measure_admission(library, records, texts)


def measure_real_library(path):
    library = Library.open(path)
    held_out = [skill for skill in library if skill.declared_name][::5][:CANDIDATE_COUNT]
    library = library.replace(skills=[skill for skill in library if skill not in held_out])
    records = [{"query": s.description, "steps": [{"skill": s.name}]} for s in library]
    return measure_admission(library, records, [s.file.read_text("utf-8-sig") for s in held_out])


def main(skills: list[int] = (200, 2000), runs: int = 20_000, library: Path | None = None):
    """Time `admit` on simulated libraries, and on --library if it is given."""
    with open_workspace() as workspace:
        print_table(
            row for count in skills for row in measure_simulated_library(workspace, count, runs)
        )
        if library:
            print_table(measure_real_library(library))
