import sys
import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, HttpUrl

from skillwinnow import InputError, Runtime, skill
from skillwinnow.runtime import Context


@dataclass
class Parcel:
    sent: date
    grams: int = 100


class Stop(BaseModel):
    city: str


class Trip(BaseModel):
    stops: list[Stop]


def test_skill_derives_schema_from_signature():
    @skill
    def price(parcel: Parcel, /, trip: Trip, speed: Literal["slow", "fast"] = "slow") -> Parcel:
        """Weigh a parcel for a trip."""
        assert speed == "slow"
        return Parcel(parcel.sent.replace(day=9), parcel.grams * len(trip.stops[0].city))

    payload = {"parcel": {"sent": "2027-01-02"}, "trip": {"stops": [{"city": "Rome"}]}}
    with Runtime(skills=[price]) as runtime:
        assert runtime.library["price"].description == "Weigh a parcel for a trip."
        assert runtime.call("price", payload).output == {"sent": "2027-01-09", "grams": 400}
        for invalid in ({"speed": "warp"}, {"trip": {"stops": [{}]}}, {"sped": "fast"}):
            assert runtime.call("price", payload | invalid).error.kind == "invalid_input"
    assert price(Parcel(date.min), Trip(stops=[Stop(city="X")])).grams == 100


def test_skill_supports_annotated_hints_and_defaults(open_runtime):
    @skill(idempotent=True)
    def book(
        day: Annotated[date, "When to go"],
        seats: Annotated[int, Field(ge=1, description="How many")] = 1,
        site: HttpUrl | None = None,
        note: str = None,  # noqa: RUF013
        budget: float = float("inf"),
        legs: tuple[Trip, ...] = (),
    ) -> Trip:
        """Book a trip."""
        return Trip(stops=[Stop(city=f"{day.year} {site and site.host} {note} {budget} {legs}")])

    runtime, payload = (
        open_runtime(skills=[book]),
        {"day": "2027-01-02", "site": "https://a.example/b"},
    )
    fields = runtime.library["book"].input_schema["properties"]
    assert [fields[name]["description"] for name in ("day", "seats")] == ["When to go", "How many"]
    assert runtime.call("book", payload).output["stops"] == [{"city": "2027 a.example None inf ()"}]
    for invalid in ({"seats": 0}, {"day": "Friday"}, {"site": "b"}, {"legs": [{"stops": [{}]}]}):
        error = runtime.call("book", payload | invalid).error
        assert (error.kind, error.retryable) == ("invalid_input", False)
        assert error.details[0].startswith(*invalid)


def test_call_rejects_misspelled_argument(write_package, open_runtime):
    write_package("cut", input_schema={"max_length": {"type": "integer", "default": 200}})
    runtime = open_runtime()
    for typo in ("max_lenght", "maxLength"):
        assert "nearest is max_length" in str(runtime.call("cut", {typo: 5}).error)
    assert runtime.call("cut", {"trace": 5}).output == {"trace": 5, "max_length": 200}


def test_function_accesses_closure_and_dependencies(write_package, open_runtime):
    write_package("double", "return payload['n'] * 2")
    results = []

    @skill(name="keep", dependencies=["double"], description="Keep a doubled number.")
    async def remember(n: int, context: Context) -> None:
        results.append(await context.acall("double", {"n": n}))

    assert open_runtime(skills=[remember]).call("keep", {"n": 4}).ok
    assert results == [8]


@pytest.mark.parametrize("blocking", [True, False])
def test_function_has_no_side_effects_after_timeout(open_runtime, blocking):
    release, threads, effects = threading.Event(), [], []

    @skill(timeout_seconds=0.2)
    def slow() -> None:
        """Wait, and then act."""
        threads.append(threading.current_thread())
        while not (release.wait() if blocking else release.is_set()):
            pass
        effects.append("late")

    assert open_runtime(skills=[slow]).call("slow").status == "timeout"
    release.set()
    threads[0].join()
    assert not effects


def test_function_exit_is_reported_as_crash(open_runtime):
    leave = skill(lambda: sys.exit(1), name="leave", description="Leave.")
    assert open_runtime(skills=[leave]).call("leave").error.kind == "crash"


def test_skill_rejects_invalid_definition(open_runtime):
    def undocumented(n: int): ...

    def unserializable(lock: threading.Event):
        """Takes an argument that is not JSON serializable."""

    typo = skill(undocumented, description="Typo.", timeout=3)
    invalid = skill(undocumented, description="Wrong.", idempotent="no")
    cases = {
        undocumented: "docstring",
        unserializable: "not JSON serializable",
        typo: "unknown keyword",
        invalid: "true or false",
    }
    for function, expected_message in cases.items():
        with pytest.raises(InputError, match=expected_message):
            open_runtime(skills=[function])
    with pytest.raises(InputError, match="not a Python function"):
        skill(len)
